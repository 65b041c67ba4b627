/* blobs.c: the routes for the uploads that builds use. */
#include "api/transfer/blobs.h"

#include "api/native/page.h"
#include "api/native/template/handlers.h"

int handle_upload_blob(Call *call) {
        Digest hash = {};

        int r = blob_store(&call->caller, blob_source_of_body(call->http), &hash);
        return r < 0 ? r : call_reply(call, json_pack("{ss}", "blob_sha256", hash.text));
}

static json_t *render_upload(const json_t *row) {
        return json_merge(json_pick(row, "id", "size_bytes", "created_at", "expires_at"),
                          json_pack("{sO? ss}", "blob_sha256", field(row, "hash"), "state",
                                    field_bool(row, "ready") ? "ready" : "incomplete"));
}

int handle_list_blobs(Call *call) {
        return page_serve(call, BY_ID, blobs_list, render_upload);
}

int handle_delete_blob(Call *call) {
        Uuid id;

        int r = id_parse("", call->name, "blob_id", &id, &call->caller.fault);
        if (r >= 0)
                r = blob_delete(&call->caller, &id);
        return r < 0 ? r : call_reply_ok(call);
}
