/* copy.c: streams an upload into the agent's "place" call. */
#include "builder/copy.h"

#include "builder/machine.h"

static int describe_placing(Build *build, const json_t *step, json_t **ret) {
        auto_json json_t *sources = json_array(), *destination = NULL, *owner = NULL;

        int r = build_expand_path(build, field_text(step, "destination"), &destination);
        if (r >= 0 && field(step, "owner"))
                r = build_expand(build, field_text(step, "owner"), &owner);
        else if (field_bool(step, "owned_by_user"))
                owner = json_incref(field(build->manifest, "user"));

        for_each_text(source, field(step, "sources")) {
                json_t *expanded = NULL;

                r = r < 0 ? r : build_expand(build, source, &expanded);
                json_array_append_new(sources, expanded);
        }
        if (r >= 0)
                *ret = json_pack("{sO sO sO* sO* sb sb}", "sources", sources, "destination", destination,
                                 "owner", owner, "mode", field(step, "mode"), "keep_owners",
                                 field(step, "stage") != NULL, "describe", field_bool(step, "shares_blob"));
        return r;
}

static int relay_archive(Build *build, const Uuid *source, const json_t *placing, Channel *to) {
        auto_channel Channel from = CHANNEL_INIT;
        Frame frame;

        int r = channel_open(&from, &build->caller, source, "pack",
                             json_pack("{ss sO}", "path", "/", "sources", field(placing, "sources")));
        while (r >= 0 && (r = channel_next(&from, &frame)) >= 0 && frame.type != FRAME_JSON)
                r = channel_send_data(to, frame.data, frame.size);
        return r;
}

static int send_from_stage(Build *build, const json_t *step, const json_t *placing, Channel *to) {
        Uuid source = {};

        int r = machine_boot(build, json_array_get(build->stages, (size_t) field_int(step, "stage")),
                             &source);
        if (r >= 0)
                r = relay_archive(build, &source, placing, to);
        machine_delete(build, &source);
        return r;
}

static int finish_and_hash(Channel *channel, Digest *ret) {
        auto_cleanup(hasher_done) Hasher hasher = {};
        Frame frame;

        int r = channel_end_data(channel);
        while (r >= 0 && (r = channel_next(channel, &frame)) >= 0 && frame.type != FRAME_JSON)
                r = hasher_add(&hasher, frame.data, frame.size);
        return r < 0 ? r : hasher_finish(&hasher, ret);
}

int copy_files(Build *build, const json_t *step, Digest *ret_digest) {
        auto_channel Channel channel = CHANNEL_INIT;
        auto_json json_t *placing = NULL;

        int r = describe_placing(build, step, &placing);
        if (r >= 0)
                r = channel_open(&channel, &build->caller, &build->sandbox, "place", json_incref(placing));
        if (r >= 0)
                r = field(step, "stage") ? send_from_stage(build, step, placing, &channel)
                                         : machine_send_blob(build, &channel, field_text(step, "blob"));
        if (r < 0)
                return r;
        return field_bool(step, "shares_blob") ? finish_and_hash(&channel, ret_digest)
                                               : channel_finish(&channel);
}
