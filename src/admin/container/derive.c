/* derive.c: the keys that a rack's nodes share, as a function of one secret.
 *
 * This is a stored format: the same secret must give the same keys in every release, or a new pod could not
 * join its rack, nor open what the rack has sealed. */
#include "lib/pki/derive.h"
#include "admin/container/container.h"
#include "lib/node/member.h"

#define SECRET_LENGTH_MIN 32

static bool derive_pair(const char *secret, const char *name, Pair *ret) {
        if (streq(name, "sealing_key"))
                return pair_derive_exchange_key(secret, name, ret);
        if (streq(name, "interception_ca"))
                return pair_derive_ca(secret, "SPACE interception CA", 1, ret);
        return pair_derive_ca(secret, streq(name, "rack_ca") ? "SPACE rack CA" : "SPACE node CA", 0, ret);
}

int pod_derive_keys(const char *secret, Fault *fault) {
        bool all_match = true;

        /* A CA's certificate is public, and guesses at the secret can be checked against it. */
        if (strlen(secret) < SECRET_LENGTH_MIN)
                return fail(fault, FAULT_INVALID,
                            "the Secret's rack-secret needs at least %d random characters",
                            SECRET_LENGTH_MIN);

        for (const SharedFile *file = shared_files; file->name; file++) {
                auto_buffer Buffer derived = {}, stored = {};
                auto_pair Pair pair = {};

                int r = derive_pair(secret, file->name, &pair) ? pair_format(&pair, NULL, &derived) : -ENOMEM;
                if (r >= 0)
                        r = file_load(file->path, MIB, &stored);
                if (r == -ENOENT)
                        r = member_put_file(file->path, buffer_data(&derived), file->owner, fault);
                else
                        all_match &= streq(buffer_data(&stored), buffer_data(&derived));
                if (r < 0)
                        return fault_explain(fault, r, "store the rack's keys");
        }
        return all_match;
}
