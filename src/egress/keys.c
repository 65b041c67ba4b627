/* keys.c: makes and loads the interception CA and the sealing key, and issues each gateway's own CA. */
#include "egress/keys.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"

#define PEM_MAX (16 * KIB)
#define INTERMEDIATE_DAYS 2

static bool make_ca(Pair *pair) {
        Secret mark = secret_new();
        const char *name = FORMAT("SPACE interception CA %.12s", mark.text);

        return pair_issue(
                NULL,
                &(CertificateSpec) { name, .levels_below = 1, .days_back = CA_DAYS_BACK, .days = CA_DAYS },
                pair);
}

static bool make_sealing_key(Pair *pair) {
        pair->key = EVP_PKEY_Q_keygen(NULL, NULL, "X25519");
        return pair->key;
}

static int load_or_make(const char *path, bool (*make)(Pair *pair), Pair *pair) {
        auto_buffer Buffer text = {};

        int r = file_load(path, PEM_MAX, &text);
        if (r >= 0)
                (void) pair_parse(buffer_data(&text), buffer_data(&text), pair);
        if (r != -ENOENT)
                return r < 0 ? r : pair->key ? 0 : -EBADMSG;

        r = make(pair) ? pair_format(pair, NULL, &text) : -ENOMEM;
        return r < 0 ? r : file_replace(path, buffer_data(&text), 0600, 0);
}

int keys_load(Egress *egress) {
        auto_pair Pair sealing = {};

        int r = load_or_make(CA_FILE, make_ca, &egress->ca);
        if (r >= 0)
                r = egress->ca.certificate ? load_or_make(SEALING_KEY_FILE, make_sealing_key, &sealing)
                                           : -EBADMSG;
        egress->sealing_key = TAKE_PTR(sealing.key);
        return r;
}

int keys_issue_intermediate(const Egress *egress, const char *sandbox, Buffer *out) {
        const CertificateSpec spec = { FORMAT("SPACE gateway of sbx_%s", sandbox), .days_back = 1,
                                       .days = INTERMEDIATE_DAYS };
        auto_pair Pair pair = {};

        return pair_issue(&egress->ca, &spec, &pair) ? pair_format(&pair, NULL, out) : -ENOMEM;
}
