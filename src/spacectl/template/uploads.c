/* uploads.c: the commands that list and delete the uploads of builds. */
#include "spacectl/cli/list.h"
#include "spacectl/commands.h"

static const Collection uploads = {
        .path = "/v1/blobs",
        .id_prefix = "",
        .noun = "upload",
        .list_command = "upload ls",
        .name_key = "blob_sha256",
};

int command_upload_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "id" },
                { "STATE", "state" },
                { "BYTES", "size_bytes" },
                { "EXPIRES", "expires_at" },
                { "SHA256", "blob_sha256" },
                {},
        };

        return list_collection(api, options, &uploads, columns);
}

int command_upload_remove(Api *api, const Options *options) {
        return remove_items(api, options, &uploads);
}
