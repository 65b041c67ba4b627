/* suggestion.c: sets the records of a log against ceilings and profiles, and writes a policy and its notes.
 */
#include "lib/service/network/suggestion.h"

#include "lib/base/text.h"
#include "lib/service/network/log_record.h"
#include "lib/service/network/network_policy.h"

/* With an exemption for each, this many rules still fit in a request's body, however long their names. */
#define PORT_RULES_MAX 2048
#define NOTES_OF_A_KIND_MAX 256

typedef enum NoteKind {
        NOTE_LEFT_OUT,
        NOTE_WIDER,
        NOTE_OPENS,
        NOTE_KIND_COUNT,
} NoteKind;

static const char *const note_kinds[NOTE_KIND_COUNT] = { "left_out", "wider", "opens" };

typedef struct Offer {
        const char *profile;
        Rules rules;
        json_t *hosts; /* For each host that the profile knows, whether it allows all of that host's records.
                        */
} Offer;

struct Suggestion {
        const json_t *in_force;
        json_t *policy;
        Rules at_most; /* The ceilings and the closed ranges, over a policy that allows everything. */
        Rules chosen;  /* What the policy allows before it has a rule of its own. */
        Offer *offers;
        size_t n_offers;

        Draft draft;
        json_t *notes[NOTE_KIND_COUNT]; /* The reasons, by subject. */
        int64_t n_records;
        bool has_more_notes;
};

/* Parses the config with another policy in it. Consumes that policy. */
static int parse_with(const json_t *config, json_t *policy, Rules *rules) {
        auto_json json_t *changed =
                json_merge(json_copy((json_t *) config), json_pack("{so}", "policy", policy));

        return changed ? rules_parse(changed, rules) : -ENOMEM;
}

/* The policy intercepts all that the one in force does not exempt, so its verdicts tell what is exempt. */
static json_t *allowing_everything(const json_t *in_force) {
        return json_pack("{s{ss} ss sO*}", "egress", "default_action", "allow", "tls_interception",
                         field_is(in_force, "tls_interception", "off") ? "off" : "on",
                         "tls_interception_exemptions", field(in_force, "tls_interception_exemptions"));
}

static int add_offers(Suggestion *suggestion, const json_t *config) {
        json_t *profiles = field(config, "profiles"), *profile;
        const char *name;

        suggestion->offers = calloc(json_object_size(profiles) + 1, sizeof(Offer));
        if (!suggestion->offers)
                return -ENOMEM;

        json_object_foreach(profiles, name, profile) {
                Offer *offer = &suggestion->offers[suggestion->n_offers++];

                *offer = (Offer) { name, .hosts = json_object() };
                int r = parse_with(config, json_pack("{s[s]}", "profiles", name), &offer->rules);
                if (r < 0)
                        return r;
        }
        return 0;
}

int suggestion_new(const json_t *config, json_t *profiles, json_t *chosen, Suggestion **ret) {
        auto_json json_t *without_ceilings = json_pack("{sO}", "profiles", profiles);
        auto_suggestion Suggestion *suggestion = calloc(1, sizeof(Suggestion));
        if (!suggestion)
                return -ENOMEM;

        /* Setting a policy replaces all of it, so the parts that allow nothing are carried over. */
        const json_t *in_force = suggestion->in_force = field(config, "policy");
        suggestion->policy =
                json_pack("{s{ss s[]} sO* sO* sO*}", "egress", "default_action", "deny", "allow", "profiles",
                          chosen, "network_credential_rules", field(in_force, "network_credential_rules"),
                          "limits", field(in_force, "limits"));
        for (NoteKind kind = 0; kind < NOTE_KIND_COUNT; kind++)
                suggestion->notes[kind] = json_object();

        int r = parse_with(config, allowing_everything(in_force), &suggestion->at_most);
        if (r >= 0)
                r = parse_with(without_ceilings, json_incref(suggestion->policy), &suggestion->chosen);
        if (r >= 0)
                r = add_offers(suggestion, without_ceilings);
        if (r >= 0)
                *ret = TAKE_PTR(suggestion);
        return r;
}

void suggestion_free(Suggestion *suggestion) {
        if (!suggestion)
                return;

        for (size_t i = 0; i < suggestion->n_offers; i++) {
                rules_done(&suggestion->offers[i].rules);
                json_decref(suggestion->offers[i].hosts);
        }
        for (NoteKind kind = 0; kind < NOTE_KIND_COUNT; kind++)
                json_decref(suggestion->notes[kind]);
        rules_done(&suggestion->at_most);
        rules_done(&suggestion->chosen);
        draft_done(&suggestion->draft);
        json_decref(suggestion->policy);
        free(suggestion->offers);
        free(suggestion);
}

/* Consumes the subject, which is a string. */
static int note(Suggestion *suggestion, NoteKind kind, json_t *subject, const char *reason) {
        auto_json json_t *owned = subject;
        json_t *notes = suggestion->notes[kind];

        if (json_object_size(notes) == NOTES_OF_A_KIND_MAX) {
                suggestion->has_more_notes |= !field(notes, json_string_value(owned));
                return 0;
        }

        json_t *text = json_text_lossy(reason, strlen(reason));
        return json_object_set_new(notes, json_string_value(owned), text) < 0 ? -ENOMEM : 0;
}

int suggestion_leave_out(Suggestion *suggestion, const char *subject, const char *reason) {
        return note(suggestion, NOTE_LEFT_OUT, json_string(subject), reason);
}

/* From records to rules */

static int leave_out(Suggestion *suggestion, const json_t *record, const char *reason) {
        return note(suggestion, NOTE_LEFT_OUT, log_record_to_text(record), reason);
}

static void update_offers(Suggestion *suggestion, const Attempt *attempt) {
        const char *name = attempt->target.name;

        for (Offer *offer = suggestion->offers; offer < suggestion->offers + suggestion->n_offers; offer++)
                if (rules_judge_lookup(&offer->rules, name).allowed &&
                    !json_is_false(field(offer->hosts, name)))
                        json_object_set_new(
                                offer->hosts, name,
                                json_boolean(attempt_judge(&offer->rules, attempt).verdict.allowed));
}

int suggestion_add(Suggestion *suggestion, const json_t *record) {
        Attempt attempt;

        /* Whatever used a credential also has the record of its request, or of its connection. */
        if (field_is(record, "kind", "credential"))
                return 0;

        suggestion->n_records++;
        if (log_record_is_beyond_rules(record))
                return leave_out(suggestion, record,
                                 FORMAT("no rule can allow it (%s)", field_text_or(record, "rule", "")));

        const char *obstacle = log_record_read(record, &suggestion->at_most, &attempt);
        if (obstacle)
                return leave_out(suggestion, record, obstacle);

        /* A ceiling may have rules for paths, which cannot judge a request that was logged without one. */
        Attempt known = attempt;
        known.method = field(record, "path") ? attempt.method : NULL;
        Ruling ruling = attempt_judge(&suggestion->at_most, &known);
        if (!ruling.verdict.allowed)
                return leave_out(suggestion, record,
                                 FORMAT("no policy can allow it (%s)", ruling.verdict.rule));

        /* The address has passed. The profiles are judged without the private ranges, so they get the name
         * alone. */
        attempt.target.lacks_address = attempt.target.name[0];
        if (attempt.target.lacks_address)
                attempt.target.ip = 0;
        if (attempt_judge(&suggestion->chosen, &attempt).verdict.allowed)
                return 0;

        update_offers(suggestion, &attempt);
        int r = log_record_add_rule(record, &attempt, &suggestion->draft, &obstacle);
        return r >= 0 && obstacle ? leave_out(suggestion, record, obstacle) : r;
}

/* From rules to a policy */

/* A probe is our own invention, so unlike the other rules it may ask for what a ceiling refuses. */
static Verdict judge_probe(const Suggestion *suggestion, const DraftRule *rule) {
        Attempt attempt = { PROTOCOL_HTTP, { .port = rule->port }, rule->method, rule->path, false };

        attempt.target.lacks_address = !ip_parse(rule->host, &attempt.target.ip);
        if (attempt.target.lacks_address)
                text_set(attempt.target.name, "%s", rule->host);
        return attempt_judge(&suggestion->at_most, &attempt).verdict;
}

/* Returns NULL for a rule that is exactly a request that the sandbox was allowed. */
static const char *explain_rule(const DraftRule *rule) {
        if (rule->reach == REACH_PROBE)
                return "the log shows no request, and under this rule it will show them";
        if (rule->reach == REACH_PORT)
                return "the log does not show what was sent, so this allows uploads too";
        if (rule->is_prefix)
                return "its paths are too many to list, or the log does not have them exactly";
        return rule->was_allowed ? NULL : "it was refused";
}

static int write_rule(Suggestion *suggestion, const DraftRule *rule, size_t *room, json_t *exemptions) {
        Verdict verdict =
                rule->reach == REACH_PROBE ? judge_probe(suggestion, rule) : (Verdict) { .allowed = true };
        if (!verdict.allowed)
                return note(suggestion, NOTE_LEFT_OUT, json_string(rule->host),
                            FORMAT("the log shows no request, and not all are possible (%s)", verdict.rule));
        if (*room == 0)
                return note(suggestion, NOTE_LEFT_OUT, draft_rule_to_text(rule),
                            "a policy has no room for more rules");

        /* A rule for a name has its TLS intercepted, and credential rules have all TLS intercepted. */
        bool needs_exemption =
                rule->is_raw && (!rule->is_address || field(suggestion->policy, "network_credential_rules"));

        (*room)--;
        if (json_array_append_new(field(field(suggestion->policy, "egress"), "allow"),
                                  draft_rule_to_json(rule)) < 0 ||
            (needs_exemption && json_array_append_new(exemptions, draft_rule_to_json(rule)) < 0))
                return -ENOMEM;

        const char *reason = explain_rule(rule);
        return reason ? note(suggestion, rule->was_allowed ? NOTE_WIDER : NOTE_OPENS,
                             draft_rule_to_text(rule), reason)
                      : 0;
}

/* The rules for what was allowed come first, so that no flood of refused traffic can take their room. */
static int write_rules(Suggestion *suggestion) {
        size_t room_for_ports = PORT_RULES_MAX, room_for_requests = REQUEST_RULES_MAX;
        auto_json json_t *exemptions = json_array();
        const Draft *draft = &suggestion->draft;
        int r = 0;

        for (int pass = 0; pass < 2; pass++)
                for (size_t i = 0; i < draft->count && r >= 0; i++) {
                        const DraftRule *rule = &draft->rules[i];

                        if ((rule->was_allowed && rule->reach != REACH_PROBE) == (pass == 0))
                                r = write_rule(suggestion, rule,
                                               rule->reach == REACH_PORT ? &room_for_ports
                                                                         : &room_for_requests,
                                               exemptions);
                }
        if (r >= 0 && json_array_size(exemptions) > 0 &&
            json_object_set(suggestion->policy, "tls_interception_exemptions", exemptions) < 0)
                return -ENOMEM;
        return r;
}

static json_t *render_offers(const Suggestion *suggestion) {
        json_t *offers = json_array(), *is_covered;
        const char *host;

        for (size_t i = 0; i < suggestion->n_offers; i++) {
                auto_json json_t *hosts = json_array();

                json_object_foreach(suggestion->offers[i].hosts, host, is_covered)
                        if (json_is_true(is_covered))
                                json_array_append_new(hosts, json_string(host));
                if (json_array_size(hosts) > 0)
                        json_array_append_new(
                                offers,
                                json_pack("{ss sO}", "name", suggestion->offers[i].profile, "hosts", hosts));
        }
        return offers;
}

static json_t *render_notes(const Suggestion *suggestion) {
        json_t *notes = json_array(), *reason;
        const char *subject;

        for (NoteKind kind = 0; kind < NOTE_KIND_COUNT; kind++)
                json_object_foreach(suggestion->notes[kind], subject, reason)
                        json_array_append_new(notes, json_pack("{ss ss sO}", "kind", note_kinds[kind],
                                                               "subject", subject, "reason", reason));
        return notes;
}

int suggestion_finish(Suggestion *suggestion, json_t **ret) {
        draft_reduce(&suggestion->draft, REQUEST_RULES_MAX);

        int r = write_rules(suggestion);
        if (r >= 0 && (json_array_size(field(suggestion->in_force, "header_transforms")) > 0 ||
                       field(suggestion->in_force, "socks_proxy")))
                r = suggestion_leave_out(suggestion, "E2B's header rules and proxy",
                                         "only E2B's API can set them");
        if (r < 0)
                return r;

        *ret = json_pack("{sO sI so so sb}", "policy", suggestion->policy, "records",
                         (json_int_t) suggestion->n_records, "profiles", render_offers(suggestion), "notes",
                         render_notes(suggestion), "has_more_notes", suggestion->has_more_notes);
        return *ret ? 0 : -ENOMEM;
}
