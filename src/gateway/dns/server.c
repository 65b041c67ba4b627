/* server.c: answers the guest's DNS queries, over UDP and TCP.
 *
 * A lookup is itself a way to send data out, so a name that the rules do not allow never leaves the node, and
 * gets NXDOMAIN. For an allowed name the gateway makes a query of its own, so that nothing of the guest's
 * message leaves but the name and the type. */
#include "gateway/dns/server.h"

#include "gateway/audit.h"
#include "gateway/dns/resolver.h"

#define DATAGRAM_MAX 512
#define EXTENDED_DATAGRAM_MAX 1232
#define QUERY_MAX 1024
#define STREAM_IDLE_TIMEOUT (30 * SEC)

typedef struct Question {
        ares_dns_record_t *message;
        const char *name; /* As the guest spelled it. */
        ares_dns_rec_type_t type;
        ares_dns_class_t class;
} Question;

static ares_dns_record_t *empty_response(const Question *question, ares_dns_rcode_t code,
                                         unsigned short flags) {
        auto_dns ares_dns_record_t *response = NULL;

        flags |= ARES_FLAG_QR | ARES_FLAG_RA | (ares_dns_record_get_flags(question->message) & ARES_FLAG_RD);
        if (ares_dns_record_create(&response, ares_dns_record_get_id(question->message), flags,
                                   ARES_OPCODE_QUERY, code) != ARES_SUCCESS ||
            ares_dns_record_query_add(response, question->name, question->type, question->class) !=
                    ARES_SUCCESS)
                return NULL;
        return TAKE_PTR(response);
}

/* AAAA is not forwarded, since guests have no IPv6. Nor are HTTPS and SVCB, which lead clients to QUIC and to
 * encrypted server names. */
static bool is_forwarded(ares_dns_rec_type_t type) {
        switch (type) {
        case ARES_REC_TYPE_A:
        case ARES_REC_TYPE_CAA:
        case ARES_REC_TYPE_CNAME:
        case ARES_REC_TYPE_MX:
        case ARES_REC_TYPE_NAPTR:
        case ARES_REC_TYPE_NS:
        case ARES_REC_TYPE_PTR:
        case ARES_REC_TYPE_SOA:
        case ARES_REC_TYPE_SRV:
        case ARES_REC_TYPE_TXT:
                return true;
        default:
                return false;
        }
}

static ares_dns_record_t *forward(Gateway *gateway, const Question *question, const char *name) {
        auto_dns ares_dns_record_t *response = resolver_query(gateway, name, question->type);

        if (!response || !ares_dns_record_set_id(response, ares_dns_record_get_id(question->message)) ||
            ares_dns_record_query_set_name(response, 0, question->name) != ARES_SUCCESS)
                return NULL;

        while (ares_dns_record_rr_cnt(response, ARES_SECTION_ADDITIONAL) > 0)
                (void) ares_dns_record_rr_del(response, ARES_SECTION_ADDITIONAL, 0);
        resolver_remember(gateway, name, response);
        return TAKE_PTR(response);
}

static ares_dns_record_t *respond(Gateway *gateway, const Question *question) {
        Verdict verdict = { .rule = "well-formed DNS" };
        Target target = {};

        /* A name without a dot would be the node's own, or one in its search domains. */
        if (host_name_parse(question->name, strlen(question->name), target.name) &&
            strchr(target.name, '.') && question->class == ARES_CLASS_IN)
                verdict = rules_judge_lookup(&gateway->config->rules, target.name);

        Record record = { "dns", verdict.allowed ? ALLOWED : DENIED, verdict.rule, .target = &target };
        if (verdict.allowed && !is_forwarded(question->type))
                return empty_response(question, ARES_RCODE_NOERROR, 0);

        audit(gateway, &record);

        /* The answer is not REFUSED, which clients take for a passing fault and retry for a minute. */
        if (!verdict.allowed)
                return empty_response(question, ARES_RCODE_NXDOMAIN, 0);

        ares_dns_record_t *response = forward(gateway, question, target.name);
        if (response)
                return response;

        record.decision = FAILED;
        record.reason = "the node's resolver gave no answer";
        audit(gateway, &record);
        return empty_response(question, ARES_RCODE_SERVFAIL, 0);
}

/* Consumes the message. */
static int put_message(ares_dns_record_t *message, size_t max, Buffer *out) {
        auto_dns ares_dns_record_t *owned = message;
        unsigned char *bytes;
        size_t size;

        if (!owned || ares_dns_write(owned, &bytes, &size) != ARES_SUCCESS)
                return -EBADMSG;

        int r = size > max ? -EMSGSIZE : buffer_append(out, bytes, size);
        ares_free_string(bytes);
        return r;
}

int dns_answer(Gateway *gateway, const void *query, size_t size, bool is_datagram, Buffer *out) {
        auto_dns ares_dns_record_t *message = NULL;
        Question question = {};

        if (size > QUERY_MAX || ares_dns_parse(query, size, 0, &message) != ARES_SUCCESS ||
            (ares_dns_record_get_flags(message) & ARES_FLAG_QR) ||
            ares_dns_record_get_opcode(message) != ARES_OPCODE_QUERY ||
            ares_dns_record_query_cnt(message) != 1 ||
            ares_dns_record_query_get(message, 0, &question.name, &question.type, &question.class) !=
                    ARES_SUCCESS)
                return -EBADMSG;

        question.message = message;
        size_t max = !is_datagram                                                   ? UINT16_MAX
                     : ares_dns_record_rr_cnt(message, ARES_SECTION_ADDITIONAL) > 0 ? EXTENDED_DATAGRAM_MAX
                                                                                    : DATAGRAM_MAX;

        int r = put_message(respond(gateway, &question), max, out);
        return r == -EMSGSIZE
                       ? put_message(empty_response(&question, ARES_RCODE_NOERROR, ARES_FLAG_TC), max, out)
                       : r;
}

/* Returns 1, or 0 at the end of the stream. */
static int read_exactly(Flow *flow, uint8_t *out, size_t size) {
        usec_t deadline = after(STREAM_IDLE_TIMEOUT);

        while (size > 0) {
                ssize_t count =
                        stream_is_congested(&flow->guest) ? -ENOBUFS : stream_read(&flow->guest, out, size);
                if (count == 0)
                        return 0;
                if (count == -EAGAIN)
                        count = flow_wait(flow, deadline);
                if (count < 0)
                        return (int) count;
                out += count;
                size -= (size_t) count;
        }
        return 1;
}

int dns_serve(Flow *flow) {
        for (;;) {
                auto_buffer Buffer response = {};
                uint8_t length[2], query[QUERY_MAX];

                int r = read_exactly(flow, length, sizeof(length));
                if (r <= 0)
                        return r;

                size_t size = (size_t) length[0] << 8 | length[1];
                r = size > sizeof(query) ? -EMSGSIZE : read_exactly(flow, query, size);
                if (r <= 0)
                        return r;

                r = dns_answer(flow->gateway, query, size, false, &response);
                if (r >= 0)
                        r = stream_write(&flow->guest, &(uint16_t) { htons((uint16_t) response.size) }, 2);
                if (r >= 0)
                        r = stream_write(&flow->guest, buffer_data(&response), response.size);

                /* This gives the other flows a turn, however many queries are waiting here. */
                task_wake(flow->task);
                if (r >= 0)
                        r = flow_wait(flow, NEVER);
                if (r < 0)
                        return r;
        }
}
