/* quick_create.c: the usual create, in one round trip to the database.
 *
 * The sandbox is put together from the template and the bounds that this daemon has cached. The schema's
 * create_at_once() checks under their locks that those are still so, and then places, admits and inserts it.
 * It takes only a sandbox that plainly fits. So this file refuses nothing: whatever fails here is done again
 * by the transaction in create.c, which has the last word. */
#include "lib/rack/rack.h"
#include "lib/service/access/tokens.h"
#include "lib/service/activity/activity.h"
#include "lib/service/activity/admission.h"
#include "lib/service/idempotency.h"
#include "lib/service/network/references.h"
#include "lib/service/sandbox/new_sandbox.h"
#include "lib/service/sandbox/origin.h"
#include "lib/service/template/releases.h"

static bool is_usual(const Caller *caller, const SandboxSpec *spec) {
        return !caller->is_internal && spec->template && !spec->manifest && !spec->checkpoint.text[0] &&
               !spec->node && json_array_size(spec->volumes) == 0;
}

/* Returns 1 and the argument "assumed" of create_at_once(), or 0. */
static int assemble(Caller *caller, const SandboxSpec *asked, NewSandbox *sandbox, json_t **ret_assumed) {
        Creator *creator = &sandbox->creator;
        SandboxSpec *spec = &sandbox->spec;
        auto_json json_t *release = NULL;

        int r = activity_admit_change(caller, NULL);
        if (r >= 0)
                r = creator_recall(caller, creator);
        if (r >= 0)
                r = creator_check_request(caller, creator, asked);
        if (r >= 0)
                r = template_recall(caller, spec->template, &release);
        if (r >= 0 && creator->owner_keys)
                r = bounds_check_item(&creator->bounds, BOUND_TEMPLATES, field_text(release, "name"),
                                      spec->template, &caller->fault);
        if (r >= 0)
                r = spec_resolve_release(spec, json_deep_copy(release));
        if (r >= 0)
                r = creator_choose_shape(caller, creator, spec, &sandbox->shape);
        if (r < 0 || network_policy_binds_credentials(spec->network_policy))
                return MIN(r, 0);

        *ret_assumed = json_pack("{sO ss* sO*}", "template", field(release, "name"), "key",
                                 bounded_key_of(caller), "bounds", field(creator->row, "documents"));
        return *ret_assumed ? 1 : -ENOMEM;
}

/* The reply to a create of the E2B API has a token, so the same statement issues that. Not for a bounded key:
 * a trigger may make its sandbox private, and only the row tells that a second token is needed. */
static int submit(Caller *caller, const NewSandbox *sandbox, const json_t *assumed, Operation *operation) {
        auto_json json_t *document = new_sandbox_to_json(caller, sandbox), *offer = NULL, *row = NULL;
        Digest key = idempotency_stored_key(caller);

        bool issues_token = sandbox->spec.kind == SANDBOX_E2B && !sandbox->creator.owner_keys;

        int r = !document ? -ENOMEM : issues_token ? token_offer(caller, TOKEN_ACCESS, &offer) : 0;
        if (r < 0)
                return r;

        r = db_row(caller->service->db, &row,
                   SQL("CALL create_and_notify($1, $2, $3, $4, $5, $6, $7, $8, $9, NULL)", document,
                       spare_stages_for(&sandbox->spec), spec_needs_activation(&sandbox->spec), assumed,
                       rack_own_node() != NULL, key.text, caller->request.text,
                       uuid_or_null(&caller->principal.key), offer));
        if (r < 0 || !field(row, "answer"))
                return MIN(r, 0);

        r = operation_decode(field(row, "answer"), operation);
        return r < 0 ? r : 1;
}

int quick_create(Caller *caller, const SandboxSpec *spec, Operation *operation) {
        if (!is_usual(caller, spec))
                return 0;

        auto_new_sandbox NewSandbox sandbox = new_sandbox_begin(spec, uuid_new());
        auto_json json_t *assumed = NULL;

        int r = assemble(caller, spec, &sandbox, &assumed);
        if (r > 0)
                r = submit(caller, &sandbox, assumed, operation);
        if (r > 0)
                activity_record_operation(caller, &operation->id);
        if (r != 0 && r != FAULTED)
                return r;

        template_forget(caller, spec->template);
        caller->fault = (Fault) {};
        return 0;
}
