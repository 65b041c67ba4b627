/* target.c: holds a webhook's URL to the operator's egress rules, so that it cannot be aimed at the node or
 * its private networks. */
#include "webhooks/target.h"

#include <curl/curl.h>

#include "lib/base/text.h"
#include "lib/egress/sealed.h"
#include "lib/netpolicy/address.h"

#define TRY_TIMEOUT_MSEC 2000
#define TRIES 2

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)
DEFINE_CLEANUP(ares_channel_t *, ares_destroy)

int target_load_config(Db *db, const char *organization, Config **ret, Fault *fault) {
        auto_json json_t *row = NULL;

        int r = db_row(
                db, &row,
                SQL("SELECT jsonb '{\"egress\": {\"default_action\": \"allow\"}}' AS policy, "
                    " (SELECT settings FROM egress_settings WHERE organization_id IS NULL) AS node, "
                    " (SELECT settings FROM egress_settings WHERE organization_id = $1) AS organization, "
                    " (SELECT cluster FROM rack), "
                    " (SELECT jsonb_object_agg(name, profile) FROM egress_profiles) AS profiles",
                    organization));
        if (r >= 0)
                r = field_open(SECRET_PROXY, OWNED_BY_OPERATOR, field(field(row, "node"), "proxy"), "url",
                               fault);
        return r < 0 ? r : config_new(row, ret);
}

static int require(Verdict verdict, const char *host, Fault *fault) {
        return verdict.allowed
                       ? 0
                       : fail(fault, FAULT_FORBIDDEN, "the node may not reach %s: %s", host, verdict.rule);
}

static int judge_address(const Config *config, const Target *target, Fault *fault) {
        IpText address = ip_format(target->ip);

        return require(deny_own_address(target, rules_judge(&config->rules, target)), address.text, fault);
}

int target_parse(const Config *config, const char *url, Target *ret, Fault *fault) {
        auto_cleanup(curl_url_cleanupp) CURLU *parsed = curl_url();
        auto_cleanup(curl_freep) char *host = NULL, *port = NULL;
        int64_t number;

        /* curl gives every spelling of an IPv4 address as four decimal numbers. */
        CURLUcode code = curl_url_set(parsed, CURLUPART_URL, url, 0);
        if (code == CURLUE_OK)
                code = curl_url_get(parsed, CURLUPART_HOST, &host, 0);
        if (code == CURLUE_OK)
                code = curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
        if (code != CURLUE_OK || parse_decimal(port, UINT16_MAX, &number) < 0 || number == 0)
                return fail(fault, FAULT_INVALID, "that is no URL: %s",
                            curl_url_strerror(code ?: CURLUE_BAD_PORT_NUMBER));

        *ret = (Target) { .port = (uint16_t) number };
        if (ip_parse(host, &ret->ip))
                return judge_address(config, ret, fault);
        if (!host_name_parse(host, strlen(host), ret->name))
                return fail(fault, FAULT_INVALID, "the URL's host must be a name or an IPv4 address");
        return require(rules_judge_lookup(&config->rules, ret->name), ret->name, fault);
}

typedef struct Answer {
        Ip addresses[ADDRESSES_MAX];
        size_t count;
} Answer;

static void on_response(void *userdata, ares_status_t, size_t, const ares_dns_record_t *response) {
        Answer *answer = userdata;

        answer->count = response ? dns_response_addresses(response, answer->addresses, ADDRESSES_MAX) : 0;
}

static Answer look_up(const Config *config, const char *name) {
        struct ares_options options = { .timeout = TRY_TIMEOUT_MSEC,
                                        .tries = TRIES,
                                        .evsys = ARES_EVSYS_POLL };
        Answer answer = {};
        auto_cleanup(ares_destroyp) ares_channel_t *channel = NULL;

        if (ares_init_options(&channel, &options,
                              ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_EVENT_THREAD) == ARES_SUCCESS &&
            (!config->resolvers[0] ||
             ares_set_servers_ports_csv(channel, config->resolvers) == ARES_SUCCESS) &&
            ares_query_dnsrec(channel, name, ARES_CLASS_IN, ARES_REC_TYPE_A, on_response, &answer, NULL) ==
                    ARES_SUCCESS)
                (void) ares_queue_wait_empty(channel, -1);
        return answer;
}

int target_resolve(const Config *config, Target *target, Fault *fault) {
        if (!target->name[0])
                return 0;

        Answer answer = look_up(config, target->name);
        int r = fail(fault, FAULT_UPSTREAM, "the name %s does not resolve", target->name);
        for (size_t i = 0; r < 0 && i < answer.count; i++) {
                target->ip = answer.addresses[i];
                r = judge_address(config, target, fault);
        }
        return r;
}

int target_judge_post(const Config *config, const char *url, const Target *target, Fault *fault) {
        auto_cleanup(curl_url_cleanupp) CURLU *parsed = curl_url();
        auto_cleanup(curl_freep) char *path = NULL;

        /* target_parse() has taken this URL, so only memory can be lacking. */
        if (curl_url_set(parsed, CURLUPART_URL, url, 0) || curl_url_get(parsed, CURLUPART_PATH, &path, 0))
                return -ENOMEM;

        Request request = { .method = "POST", .path = path, .has_body = true };
        return require(rules_judge_request(&config->rules, target, &request), "that URL with a POST", fault);
}
