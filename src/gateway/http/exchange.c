/* exchange.c: the policy for one HTTP request.
 *
 * A request must name the very host and port that its connection was allowed for, which rules out domain
 * fronting, and must pass the rules for methods and paths. Credentials are added only inside intercepted TLS,
 * and only for a host that the credential itself lists. If one has a rate limit, the request waits until
 * space-egress has counted the use.
 *
 * A server may echo a secret. So every response from a host that gets credentials is masked, and compression,
 * which would hide a secret from the mask, is turned off or refused. */
#include "gateway/http/exchange.h"

#include "lib/base/encoding.h"
#include "lib/base/text.h"

#define ANSWER_TIMEOUT (15 * SEC)
#define PATH_QUOTED_MAX 200

static void refuse_with(Exchange *exchange, unsigned status, Record record, const char *reason) {
        record.target = record.target ? record.target : &exchange->flow->target;
        record.method = exchange->request.method;
        record.path = exchange->request.path;
        (void) refuse(exchange->flow, &exchange->refusal, status, record, "%s", reason);
        exchange->state = EXCHANGE_REFUSED;
}

void exchange_refuse(Exchange *exchange, Flow *flow, unsigned status, const char *rule, const char *reason) {
        if (exchange->state == EXCHANGE_WAITING)
                LIST_REMOVE(exchange, link);
        exchange->flow = flow;
        refuse_with(exchange, status, (Record) { .rule = rule }, reason);
}

static bool check_authority(Exchange *exchange, const char *authority) {
        const Flow *flow = exchange->flow;
        Target asked = { .ip = flow->target.ip };

        if (!authority || !authority_parse(authority, strlen(authority), asked.name, &asked.port)) {
                refuse_with(exchange, 400, (Record) { .rule = "well-formed HTTP" },
                            "the request does not name one host");
                return false;
        }
        if (asked.port == 0)
                asked.port = flow->target.port;

        /* The flow's own target is judged again whenever the rules change. */
        if (streq(asked.name, flow->target.name) && asked.port == flow->target.port)
                return true;

        Verdict verdict = rules_judge(&flow->gateway->config->rules, &asked);
        refuse_with(exchange, 403,
                    (Record) { .rule = verdict.allowed ? "one host on a connection" : verdict.rule,
                               .target = &asked },
                    FORMAT("the request is for %.200s, on a connection to %.200s", authority,
                           flow->target.name[0] ? flow->target.name : "an address"));
        return false;
}

static bool is_injected(const Exchange *exchange, const char *header) {
        for (size_t i = 0; i < exchange->n_bindings; i++)
                if (same_token(exchange->bindings[i]->header, header))
                        return true;
        return false;
}

static bool is_used(const Exchange *exchange, Use use) {
        for (size_t i = 0; i < exchange->n_uses; i++)
                if (exchange->uses[i].rule_id == use.rule_id &&
                    streq(exchange->uses[i].credential->id.text, use.credential->id.text))
                        return true;
        return false;
}

/* A header whose credentials cannot all be counted is left out. */
static void choose(Exchange *exchange, const Binding *binding) {
        if (exchange->n_bindings == HEADERS_MAX || is_injected(exchange, binding->header))
                return;

        for (size_t i = 0; i < binding->n_credentials; i++) {
                Use use = { &binding->credentials[i], field_text_or(binding->rule, "rule_id", "") };

                if (is_used(exchange, use))
                        continue;
                if (exchange->n_uses == BINDINGS_MAX)
                        return;
                exchange->uses[exchange->n_uses++] = use;
        }
        exchange->bindings[exchange->n_bindings++] = binding;
}

static bool is_asked_for(const Exchange *exchange, const Binding *binding) {
        size_t count;

        const char *sent = head_get(exchange->head, binding->header, &count);
        if (count != 1)
                return false;

        Digest digest = sha256_hex(sent, strlen(sent));
        return streq(digest.text, binding->only_if);
}

static void choose_from_transform(Exchange *exchange) {
        const Flow *flow = exchange->flow;
        const Config *config = exchange->config;

        ssize_t place = rules_find_transform(&config->rules, flow->target.name);
        if (place < 0)
                return;
        if (config->needles.count > 0)
                exchange->mask.needles = &config->needles;
        if (flow->mode != FLOW_TLS_INTERCEPTED || flow->target.port != HTTPS_PORT)
                return;

        const Bindings *transform = exchange->transform = &config->transforms[place];
        for (size_t i = 0; i < transform->count; i++)
                if (!transform->items[i].only_if || is_asked_for(exchange, &transform->items[i]))
                        choose(exchange, &transform->items[i]);
}

static void choose_from_credential_rules(Exchange *exchange) {
        const Flow *flow = exchange->flow;
        const Config *config = exchange->config;

        for (size_t i = 0; i < config->bindings.count; i++) {
                const Binding *binding = &config->bindings.items[i];
                const json_t *destination = field(binding->rule, "destination");
                if (!field_is(destination, "exact_host", flow->target.name))
                        continue;

                /* The response is masked even if this request gets no credential, since a server may show on
                 * one page what it was sent for another. */
                exchange->mask.needles = &config->needles;

                if (credential_rule_covers(binding->rule, &flow->target, &exchange->request))
                        choose(exchange, binding);
        }
}

static void choose_bindings(Exchange *exchange) {
        config_unref(exchange->config);
        exchange->config = config_ref(exchange->flow->gateway->config);
        exchange->n_bindings = exchange->n_uses = 0;
        exchange->transform = NULL;
        exchange->mask.needles = NULL;

        choose_from_transform(exchange);
        choose_from_credential_rules(exchange);
}

static Record record_of(const Exchange *exchange, const Use *use) {
        return (Record) { "credential",
                          ALLOWED,
                          use->rule_id,
                          &exchange->flow->target,
                          .method = exchange->request.method,
                          .path = exchange->request.path,
                          .credential = use->credential->id.text };
}

/* A policy keeps its rule when a host is taken from a credential, so each request's host is checked here. */
static bool may_use_credentials(Exchange *exchange) {
        for (const Use *use = exchange->uses; use < exchange->uses + exchange->n_uses; use++) {
                const Credential *credential = use->credential;
                const char *name = exchange->flow->target.name;

                if (credential->has_secret && (!credential->hosts || hosts_cover(credential->hosts, name)))
                        continue;

                refuse_with(
                        exchange, 403, record_of(exchange, use),
                        credential->has_secret
                                ? FORMAT("%s is not among the hosts of the credential for this request", name)
                                : "the credential for this request has no secret");
                return false;
        }
        return true;
}

void exchange_note_sent(Exchange *exchange) {
        for (size_t i = 0; i < exchange->n_uses; i++) {
                Record record = record_of(exchange, &exchange->uses[i]);
                audit(exchange->flow->gateway, &record);
        }
        exchange->head = NULL;
}

static const Use *find_limited(const Exchange *exchange, const char *credential) {
        for (const Use *use = exchange->uses; use < exchange->uses + exchange->n_uses; use++)
                if (use->credential->is_limited &&
                    (!credential || streq(use->credential->id.text, credential)))
                        return use;
        return NULL;
}

static const char *explain_denial(const Request *request) {
        if (request_counts_as_post(request))
                return "; with a body or as a WebSocket, it " REASON_AS_POST;
        return path_examine(request->path).is_ambiguous ? "; its path could be read in more than one way"
                                                        : "";
}

static bool passes_rules(Exchange *exchange) {
        const Request *request = &exchange->request;
        Flow *flow = exchange->flow;

        if (!flow->judges_requests)
                return true;

        Verdict verdict = rules_judge_request(&flow->gateway->config->rules, &flow->target, request);
        if (verdict.allowed)
                audit_once(flow->gateway,
                           (Record) { flow_kind(flow), ALLOWED, verdict.rule, &flow->target,
                                      .reason = request_counts_as_post(request) ? "it " REASON_AS_POST : NULL,
                                      .method = request->method, .path = request->path });
        else
                refuse_with(exchange, 403, (Record) { .rule = verdict.rule },
                            FORMAT("%.32s %.*s is not allowed%s", request->method,
                                   (int) MIN(strcspn(request->path, "?"), PATH_QUOTED_MAX), request->path,
                                   explain_denial(request)));
        return verdict.allowed;
}

Verdict exchanges_review(const Flow *flow) {
        const Exchange *exchange;

        /* A request that still has its head is not sent yet, and exchange_state() will judge it. */
        LIST_FOREACH(exchange, &flow->exchanges, flow_link) {
                if (exchange->state != EXCHANGE_CLEARED || exchange->head)
                        continue;

                Verdict verdict =
                        rules_judge_request(&flow->gateway->config->rules, &flow->target, &exchange->request);
                if (!verdict.allowed)
                        return verdict;
        }
        return (Verdict) { .allowed = true };
}

static void decide(Exchange *exchange) {
        Gateway *gateway = exchange->flow->gateway;

        if (!passes_rules(exchange))
                return;

        choose_bindings(exchange);
        if (!may_use_credentials(exchange))
                return;
        if (!find_limited(exchange, NULL)) {
                exchange->state = EXCHANGE_CLEARED;
                return;
        }

        exchange->state = EXCHANGE_WAITING;
        exchange->ticket = 0;
        exchange->deadline = after(ANSWER_TIMEOUT);
        LIST_INSERT_HEAD(&gateway->waiting, exchange, link);
        task_wake(gateway->control_task);
}

/* Gives the exchange a copy of its request's texts, and puts it on its flow's list. */
static bool keep_request(Exchange *exchange) {
        Request *request = &exchange->request;
        size_t method_size = strlen(request->method) + 1, path_length = strcspn(request->path, "?");

        char *texts = exchange->request_texts = malloc(method_size + path_length + 1);
        if (!texts)
                return false;

        memcpy(texts, request->method, method_size);
        *(char *) mempcpy(texts + method_size, request->path, path_length) = '\0';
        request->method = texts;
        request->path = texts + method_size;
        LIST_INSERT_HEAD(&exchange->flow->exchanges, exchange, flow_link);
        return true;
}

void exchange_begin(Exchange *exchange, Flow *flow, const Head *head, Request request, const char *authority,
                    const char *other_authority) {
        const char *path = request.path;

        request.is_encrypted = flow->mode == FLOW_TLS_INTERCEPTED;
        *exchange = (Exchange) { .flow = flow, .request = request, .head = head };

        if (streq(request.method, "CONNECT"))
                refuse_with(exchange, 403, (Record) { .rule = "no tunnels" },
                            "CONNECT would lead past the policy; connect to the host itself");
        else if (!check_authority(exchange, authority) ||
                 (other_authority && !check_authority(exchange, other_authority)))
                return;
        else if (!path || (path[0] != '/' && !streq(path, "*")))
                refuse_with(exchange, 400, (Record) { .rule = "well-formed HTTP" },
                            "the request's target is not a path");
        else if (!keep_request(exchange))
                refuse_with(exchange, 503, (Record) { .rule = "the gateway's memory" },
                            "the gateway has no memory left for the request");
        else
                decide(exchange);
}

ExchangeState exchange_state(Exchange *exchange) {
        if (exchange->state == EXCHANGE_CLEARED && exchange->config != exchange->flow->gateway->config)
                decide(exchange);
        return exchange->state;
}

void exchange_done(Exchange *exchange) {
        if (exchange->state == EXCHANGE_WAITING)
                LIST_REMOVE(exchange, link);
        if (exchange->request_texts)
                LIST_REMOVE(exchange, flow_link);
        free(exchange->request_texts);
        mask_done(&exchange->mask);
        config_unref(exchange->config);
        *exchange = (Exchange) {};
}

json_t *exchange_ask(Exchange *exchange, int64_t ticket) {
        json_t *credentials = json_array();

        for (const Use *use = exchange->uses; use < exchange->uses + exchange->n_uses; use++)
                if (use->credential->is_limited && !array_has_text(credentials, use->credential->id.text))
                        json_array_append_new(credentials, json_string(use->credential->id.text));

        exchange->ticket = ticket;
        return json_pack("{sI so}", "ticket", (json_int_t) ticket, "take", credentials);
}

void exchange_answer(Exchange *exchange, const json_t *answer) {
        const Use *spent = find_limited(exchange, field_text(answer, "credential"));

        LIST_REMOVE(exchange, link);
        if (!answer || !spent || field(answer, "credential")) {
                refuse_with(exchange, answer ? 429 : 503, record_of(exchange, spent ? spent : exchange->uses),
                            answer ? "the credential has reached its rate limit"
                                   : "the credential's rate limit cannot be checked just now");
                exchange->refusal.retry_after = MAX(field_int(answer, "retry_after"), 1);
        } else
                exchange->state = EXCHANGE_CLEARED;
        flow_schedule(exchange->flow);
}

bool exchange_drops(const Exchange *exchange, const char *name) {
        /* Compression would hide a secret from the mask. */
        if (exchange_masks(exchange) &&
            TOKEN_IN_SET(name, "accept-encoding", "grpc-accept-encoding", "sec-websocket-extensions"))
                return true;

        /* The guest's own value of such a header is dropped even if no credential replaces it, since a
         * placeholder must not leave. */
        for (size_t i = 0; exchange->transform && i < exchange->transform->count; i++)
                if (same_token(exchange->transform->items[i].header, name))
                        return true;

        /* The server must act on the method, the path and the host that a rule was matched against. */
        return is_injected(exchange, name) ||
               ((exchange->n_bindings > 0 || exchange->flow->judges_requests) &&
                header_overrides_request(name));
}

Field exchange_addition(const Exchange *exchange, size_t index) {
        if (index < exchange->n_bindings)
                return (Field) { exchange->bindings[index]->header, exchange->bindings[index]->value };
        return index == exchange->n_bindings && exchange_masks(exchange)
                       ? (Field) { "accept-encoding", "identity" }
                       : (Field) {};
}

void exchange_mask_fields(const Exchange *exchange, Head *head) {
        if (exchange_masks(exchange) && head->size > 0)
                mask_text(exchange->mask.needles, head->memory + head->start, head->size);
}

bool exchange_screen_response(Exchange *exchange, Head *head, bool has_body) {
        if (!exchange_masks(exchange))
                return true;

        for_each_field(each, head)
                if ((has_body &&
                     TOKEN_IN_SET(each.name, "content-encoding", "transfer-encoding", "grpc-encoding") &&
                     !TOKEN_IN_SET(each.value, "identity", "chunked", "")) ||
                    same_token(each.name, "sec-websocket-extensions")) {
                        refuse_with(
                                exchange, 502, (Record) { .rule = "secrets are masked" },
                                "the server compressed its answer though it was asked not to, which could hide a secret");
                        return false;
                }

        const char *rest = startswith(head_get(head, "content-type", NULL), "application/grpc");
        exchange->mask.is_grpc = rest && rest[0] != '-';
        exchange_mask_fields(exchange, head);
        return true;
}
