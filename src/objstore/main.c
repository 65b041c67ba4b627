/* main.c: space-store, which carries parcels between space-hostd and the rack's object store.
 * src/worker/rack/parcel.h explains the whole path and its words.
 *
 * systemd starts one process for each call, so it may block. A parcel's stream is cut into parts, which are
 * the objects parcels/<id>/0, 1 and so on. The caller keeps their checksums, and passes them back to get the
 * parcel.
 *
 * space-admin runs it too, for a backup, as `space-store put KEY < FILE` or `space-store delete KEY`, with
 * the store's settings at SECRET_PATH.
 *
 * Trusts: its caller, which gives it the store's login and a row of parcels. It does not trust the store:
 * space-hostd gets no byte that has not been checked. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/program.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "lib/ipc/ipc.h"
#include "objstore/bucket.h"
#include "objstore/location.h"
#include "objstore/part.h"
#include "objstore/upload.h"

#define PART_NAME(parcel, number) FORMAT("parcels/%s/%zu", field_text_or(parcel, "id", ""), (size_t) (number))

/* The descriptors in space-hostd's reply: the parcel's stream, and a pipe that gives the result of packing or
 * unpacking it, as an int. */
enum {
        DATA,
        OUTCOME,
};

static int open_parcel(const char *method, const json_t *parcel, IpcReply *streams, Fault *fault) {
        int r = ipc_call(HOSTD_ADDRESS, method, json_pick(parcel, "name", "parent"), after(MINUTE), streams,
                         fault);

        return r < 0 ? r : streams->n_fds == 2 ? 0 : -EPROTO;
}

static int await_outcome(IpcReply *streams, Fault *fault) {
        int outcome = -ECANCELED;

        fd_close(&streams->fds[DATA]);
        if (read(streams->fds[OUTCOME], &outcome, sizeof(outcome)) < 0)
                outcome = negative_errno();
        (void) fault_explain(fault, outcome, "copy between the pool and the store");
        return outcome;
}

static const char *checksum_of(const json_t *parcel, size_t number) {
        return json_string_value(json_array_get(field(parcel, "parts"), number)) ?: "";
}

static bool has_checksum(const Buffer *object, const char *sha256) {
        Digest digest = sha256_hex(buffer_data(object), object->size);

        return streq(digest.text, sha256);
}

static int read_part(int fd, Buffer *out) {
        ssize_t count = 1;

        buffer_consume(out, out->size);
        while (count > 0 && out->size < PART_SIZE)
                count = buffer_read(out, fd, PART_SIZE - out->size);
        return count < 0 ? (int) count : out->size > 0;
}

/* Replies with "parts", which lists the SHA-256 of each object, and "bytes", which is their total size. */
static int method_put(void *, const json_t *parameters, IpcReply *reply, Fault *fault) {
        const json_t *parcel = field(parameters, "parcel");
        auto_bucket Bucket bucket = { .config = field(parameters, "store") };
        auto_buffer Buffer plain = {}, stored = {};
        auto_json json_t *parts = json_array();
        auto_reply IpcReply streams = {};
        json_int_t bytes = 0;

        int r = open_parcel(HOSTD_METHOD("ReadParcel"), parcel, &streams, fault);
        while (r >= 0 && (r = read_part(streams.fds[DATA], &plain)) > 0) {
                r = part_encode(&plain, field_text(parcel, "key"), json_array_size(parts), &stored);
                if (r >= 0)
                        r = bucket_put(&bucket, PART_NAME(parcel, json_array_size(parts)), &stored, fault);

                Digest digest = sha256_hex(buffer_data(&stored), stored.size);
                if (json_array_append_new(parts, json_string(digest.text)) < 0)
                        r = -ENOMEM;
                bytes += (json_int_t) stored.size;
        }

        reply->body = json_pack("{sO sI}", "parts", parts, "bytes", bytes);
        return r < 0 ? r : await_outcome(&streams, fault);
}

/* -EBADMSG if the store does not have what was put there. With no checksum, it only asks whether the object
 * exists. */
static int fetch_checked(Bucket *bucket, const char *key, const char *sha256, Buffer *out, Fault *fault) {
        int r = sha256 ? bucket_get(bucket, key, PART_STORED_MAX, out, fault)
                       : bucket_head(bucket, key, fault);
        if (r < 0 && r != -ENOENT && r != -EFBIG)
                return r;
        if (r >= 0 && (!sha256 || has_checksum(out, sha256)))
                return 0;

        fault_set(fault, FAULT_RUNTIME, "the store's object %s is %s", key,
                  r == -ENOENT ? "missing" : "damaged");
        return -EBADMSG;
}

static int fetch_part(Bucket *bucket, const json_t *parcel, size_t number, Buffer *out, Fault *fault) {
        auto_buffer Buffer stored = {};

        int r = fetch_checked(bucket, PART_NAME(parcel, number), checksum_of(parcel, number), &stored, fault);
        return r < 0 ? r : part_decode(&stored, field_text(parcel, "key"), number, out);
}

static int method_get(void *, const json_t *parameters, IpcReply *, Fault *fault) {
        const json_t *parcel = field(parameters, "parcel");
        auto_bucket Bucket bucket = { .config = field(parameters, "store") };
        auto_reply IpcReply streams = {};
        auto_buffer Buffer plain = {};

        int r = open_parcel(HOSTD_METHOD("WriteParcel"), parcel, &streams, fault);
        if (r < 0)
                return r;

        for (size_t i = 0; r >= 0 && i < json_array_size(field(parcel, "parts")); i++) {
                r = fetch_part(&bucket, parcel, i, &plain, fault);
                if (r >= 0 && write_all(streams.fds[DATA], buffer_data(&plain), plain.size) < 0)
                        break;
        }

        /* It waits for space-hostd after a failure too, so that the half-unpacked directory is gone before
         * the next try. */
        int outcome = await_outcome(&streams, r < 0 ? &(Fault) {} : fault);
        return r < 0 ? r : outcome;
}

/* Takes an object's "key", and perhaps its "sha256". */
static int method_verify(void *, const json_t *parameters, IpcReply *, Fault *fault) {
        auto_bucket Bucket bucket = { .config = field(parameters, "store") };
        auto_buffer Buffer object = {};

        return fetch_checked(&bucket, field_text_or(parameters, "key", ""), field_text(parameters, "sha256"),
                             &object, fault);
}

/* A part is only ever replaced by the very same bytes. Other bytes would be encrypted with the same key
 * stream, and would not match the checksums in the backups. */
static int mend_part(Bucket *bucket, const json_t *parcel, size_t number, const Buffer *plain, Fault *fault) {
        auto_buffer Buffer stored = {};

        int r = fetch_checked(bucket, PART_NAME(parcel, number), checksum_of(parcel, number), &stored, fault);
        if (r != -EBADMSG)
                return r;

        r = part_encode(plain, field_text(parcel, "key"), number, &stored);
        if (r >= 0 && !has_checksum(&stored, checksum_of(parcel, number)))
                return -ESTALE;
        return r < 0 ? r : bucket_put(bucket, PART_NAME(parcel, number), &stored, fault);
}

/* Packs the directory again, and puts back the parts that are missing or damaged. The stream depends on how
 * the files lie on the disk, so it may come out differently, which gives -ESTALE. */
static int method_mend(void *, const json_t *parameters, IpcReply *, Fault *fault) {
        const json_t *parcel = field(parameters, "parcel");
        auto_bucket Bucket bucket = { .config = field(parameters, "store") };
        auto_reply IpcReply streams = {};
        auto_buffer Buffer plain = {};

        int r = open_parcel(HOSTD_METHOD("ReadParcel"), parcel, &streams, fault);
        for (size_t i = 0; r >= 0 && i < json_array_size(field(parcel, "parts")); i++) {
                r = read_part(streams.fds[DATA], &plain);
                if (r >= 0)
                        r = mend_part(&bucket, parcel, i, &plain, fault);
        }
        return r;
}

/* An upload that was cut short has no list of parts, so they are counted by asking for 0, 1 and so on until
 * one is missing. They are removed from the last to the first, so that this still finds them all after an
 * interruption. */
static int method_remove(void *, const json_t *parameters, IpcReply *, Fault *fault) {
        const json_t *parcel = field(parameters, "parcel");
        auto_bucket Bucket bucket = { .config = field(parameters, "store") };
        size_t count = json_array_size(field(parcel, "parts"));
        int r = 0;

        while (!field(parcel, "parts") && (r = bucket_head(&bucket, PART_NAME(parcel, count), fault)) >= 0)
                count++;
        if (r == -ENOENT)
                r = 0;
        while (r >= 0 && count > 0) {
                count--;
                r = bucket_delete(&bucket, PART_NAME(parcel, count), fault);
        }
        return r;
}

static int check_missing(Bucket *bucket, const char *key, Fault *fault) {
        int r = bucket_head(bucket, key, fault);
        if (r >= 0)
                return fail(fault, FAULT_UNAVAILABLE, "the store still has an object that it has deleted");
        if (r != -ENOENT)
                return r;

        *fault = (Fault) {};
        return 0;
}

/* Tests a store before the rack takes it, by writing, reading, deleting and then missing an object. If a
 * parcel is given, the store must have that too, as it does once the old store's objects have been copied. */
static int check(const json_t *store, const json_t *parcel, Fault *fault) {
        auto_bucket Bucket bucket = { .config = store };
        auto_buffer Buffer sent = {}, received = {};
        Secret nonce = secret_new();
        const char *key = FORMAT("checks/%s", nonce.text);

        int r = buffer_append_text(&sent, nonce.text);
        if (r >= 0)
                r = bucket_put(&bucket, key, &sent, fault);
        if (r >= 0)
                r = bucket_get(&bucket, key, MIB, &received, fault);
        if (r >= 0)
                r = bucket_delete(&bucket, key, fault);
        if (r >= 0)
                r = check_missing(&bucket, key, fault);
        if (r >= 0 &&
            (received.size != sent.size || memcmp(buffer_data(&received), nonce.text, sent.size) != 0))
                return fail(fault, FAULT_UNAVAILABLE, "the store does not give back what it was given");
        if (r >= 0 && parcel && bucket_head(&bucket, PART_NAME(parcel, 0), fault) < 0)
                return fail(
                        fault, FAULT_UNAVAILABLE,
                        "it lacks the objects that the rack has stored; copy parcels/ and backups/ there first");
        return r;
}

/* Replies with the store's url and region, as they are to be kept. The parcel is not looked for in the store
 * that the rack is "using": the scrub sees to that one, and the parcel may be removed at any moment. */
static int method_check(void *, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_json json_t *store = json_copy(field(parameters, "store"));
        bool is_aws = !field(store, "access_key") || startswith(field_text(store, "url"), "s3://");

        int r = store ? location_complete(store, is_aws ? aws_variable("AWS_REGION") : NULL, fault) : -EINVAL;
        if (r < 0)
                return r;

        auto_json json_t *wanted = json_pick(store, "url", "access_key"),
                         *used = json_pick(field(parameters, "using"), "url", "access_key");
        reply->body = json_pick(store, "url", "region");
        return check(store, json_equal(wanted, used) ? NULL : field(parameters, "parcel"), fault);
}

static int run_command(const char *command, const char *key, Fault *fault) {
        auto_json json_t *store = json_load_file(SECRET_PATH, 0, NULL);
        auto_bucket Bucket bucket = { .config = store };

        if (!store || !key || !STR_IN_SET(command, "put", "delete"))
                return fail(fault, FAULT_INVALID,
                            "usage: space-store put|delete KEY " SECRET_FD "< SETTINGS");
        return streq(command, "put") ? upload_file(&bucket, key, STDIN_FILENO, fault)
                                     : bucket_delete(&bucket, key, fault);
}

int main(int argc, char **argv) {
        static const IpcMethod methods[] = {
                { STORE_METHOD("Put"), method_put, { "space-worker" } },
                { STORE_METHOD("Get"), method_get, { "space-worker" } },
                { STORE_METHOD("Verify"), method_verify, { "space-worker" } },
                { STORE_METHOD("Mend"), method_mend, { "space-worker" } },
                { STORE_METHOD("Remove"), method_remove, { "space-worker" } },
                { STORE_METHOD("Check"), method_check, { "space-api" } },
                {},
        };
        Fault fault = {};

        signal(SIGPIPE, SIG_IGN);
        if (argc < 2)
                return ipc_serve_connection(methods, NULL) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;

        int r = run_command(argv[1], argv[2], &fault);
        if (r < 0) {
                fault_ensure(&fault, r);
                fprintf(stderr, "%s\n", fault.message);
        }
        return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
