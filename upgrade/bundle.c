/* bundle.c: verifies and unpacks an update bundle as it streams in. The manifest and its signature come
 * first, so nothing is written before they are checked. Each file must then have the name, size and hash that
 * the manifest gives. */
#include "upgrade/bundle.h"

#include <archive.h>
#include <archive_entry.h>
#include <glob.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/node/job.h"

#define BLOCK (256 * KIB)
#define SMALL_MAX (16 * KIB)

typedef struct archive Archive;

DEFINE_CLEANUP(Archive *, archive_read_free)
DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)

typedef struct Small {
        char data[SMALL_MAX];
        size_t size;
} Small;

typedef struct Progress {
        int64_t done, total;
} Progress;

static int damaged(Archive *archive, Fault *fault) {
        const char *cause = archive_error_string(archive);
        return fail(fault, FAULT_INVALID, "the bundle is damaged or cut short%s",
                    cause ? FORMAT(" (%s)", cause) : "");
}

static bool read_small(Archive *archive, const char *name, Small *ret) {
        struct archive_entry *entry;

        if (archive_read_next_header(archive, &entry) != ARCHIVE_OK ||
            !streq(archive_entry_pathname(entry), name))
                return false;

        ssize_t size = archive_read_data(archive, ret->data, sizeof(ret->data));
        ret->size = (size_t) MAX(size, 0);
        return size == archive_entry_size(entry);
}

static bool is_signed(const char *keys, const Small *manifest, const Small *signature) {
        auto_cleanup(globfree) glob_t paths = {};

        (void) glob(keys, 0, NULL, &paths);
        for (size_t i = 0; i < paths.gl_pathc; i++) {
                auto_file FILE *file = fopen(paths.gl_pathv[i], "re");
                auto_cleanup(EVP_PKEY_freep) EVP_PKEY *key =
                        file ? PEM_read_PUBKEY(file, NULL, NULL, NULL) : NULL;
                auto_cleanup(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();

                if (key && context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
                    EVP_DigestVerify(context, (const uint8_t *) signature->data, signature->size,
                                     (const uint8_t *) manifest->data, manifest->size) == 1)
                        return true;
        }
        return false;
}

static int unpack_file(Archive *archive, const char *path, const json_t *signed_for, Progress *progress,
                       Fault *fault) {
        auto_cleanup(EVP_MD_CTX_freep) EVP_MD_CTX *hash = EVP_MD_CTX_new();
        auto_free char *block = malloc(BLOCK);
        uint8_t digest[32];
        char hex[2 * sizeof(digest) + 1];

        if (!hash || !block || !EVP_DigestInit(hash, EVP_sha256()))
                return -ENOMEM;

        auto_fd int fd = checked(open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
        int r = fd;
        for (int64_t left = field_int(signed_for, "size"); r >= 0 && left > 0;) {
                ssize_t count = archive_read_data(archive, block, MIN(BLOCK, (size_t) left));
                if (count <= 0)
                        return damaged(archive, fault);

                r = EVP_DigestUpdate(hash, block, (size_t) count) ? write_all(fd, block, (size_t) count)
                                                                  : -ENOMEM;
                left -= count;
                progress->done += count;
                node_job_step("receiving", (int) (progress->done * 100 / MAX(progress->total, 1)));
        }
        if (r < 0)
                return fault_explain(fault, r, "store the bundle");

        if (!EVP_DigestFinal(hash, digest, NULL) ||
            !field_is(signed_for, "sha256", hex_encode(digest, sizeof(digest), hex)))
                return fail(fault, FAULT_INVALID,
                            "%s is not what was signed: the bundle was altered or damaged",
                            strrchr(path, '/') + 1);
        return 0;
}

static int unpack_files(Archive *archive, const char *directory, json_t *files, Fault *fault) {
        auto_json json_t *awaited = json_copy(files);
        struct archive_entry *entry;
        Progress progress = {};
        const char *name;
        json_t *file;

        json_object_foreach(files, name, file)
                progress.total += field_int(file, "size");

        while (json_object_size(awaited) > 0) {
                if (archive_read_next_header(archive, &entry) != ARCHIVE_OK)
                        return damaged(archive, fault);

                name = archive_entry_pathname(entry);
                if (!text_is_made_of(name, VERSION_ALPHABET "_", 1, 200) || !field(awaited, name) ||
                    archive_entry_size(entry) != field_int(field(awaited, name), "size"))
                        return fail(fault, FAULT_INVALID,
                                    "%.100s is not what was signed: the bundle was altered",
                                    name ? name : "a file");

                int r = unpack_file(archive, FORMAT("%s/%s", directory, name), field(awaited, name),
                                    &progress, fault);
                if (r < 0)
                        return r;
                json_object_del(awaited, name);
        }
        return 0;
}

int bundle_unpack(const BundleReader *reader, int fd, json_t **ret_manifest, Fault *fault) {
        auto_cleanup(archive_read_freep) Archive *archive = archive_read_new();
        Small text, signature;

        if (!archive || archive_read_support_filter_zstd(archive) != ARCHIVE_OK ||
            archive_read_support_format_tar(archive) != ARCHIVE_OK)
                return -ENOMEM;
        if (archive_read_open_fd(archive, fd, BLOCK) != ARCHIVE_OK ||
            !read_small(archive, "manifest.json", &text) || !read_small(archive, "manifest.sig", &signature))
                return fail(fault, FAULT_INVALID,
                            "this is not an update bundle; its name should end in .update");
        if (!is_signed(reader->keys, &text, &signature))
                return fail(
                        fault, FAULT_INVALID,
                        "the bundle's signature is wrong: it was altered, or signed with a key that this node does not trust");

        auto_json json_t *manifest = json_loadb(text.data, text.size, 0, NULL);
        if (!field_is(manifest, "image", "space-node") || json_object_size(field(manifest, "files")) == 0 ||
            !text_is_made_of(field_text(manifest, "version"), VERSION_ALPHABET, 1, VERSION_LENGTH_MAX))
                return fail(fault, FAULT_INVALID,
                            "the bundle's manifest is not one that this release can read");

        int r = reader->accept(manifest, fault);
        if (r >= 0)
                r = unpack_files(archive, reader->directory, field(manifest, "files"), fault);
        if (r >= 0)
                *ret_manifest = TAKE_PTR(manifest);
        return r;
}
