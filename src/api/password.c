/* password.c: see password.h. */
#include "api/password.h"

#include "lib/service/rate.h"
#include "lib/task/thread.h"

#define TURN "password"
#define WAITING_MAX 32

static const Rate guesses = { .interval = 15 * SEC, .burst = 5 };

typedef struct Hashing {
        const char *password, *setting;
        PasswordHash *hash;
        bool is_done;
} Hashing;

static void compute(void *userdata) {
        Hashing *hashing = userdata;
        char salt[CRYPT_GENSALT_OUTPUT_SIZE];
        struct crypt_data data = {};
        const char *setting =
                hashing->setting ? hashing->setting : crypt_gensalt_rn(NULL, 0, NULL, 0, salt, sizeof(salt));
        const char *result = setting ? crypt_rn(hashing->password, setting, &data, sizeof(data)) : NULL;

        hashing->is_done = result;
        text_set(hashing->hash->text, "%s", result ? result : "");
        explicit_bzero(&data, sizeof(data));
}

static int require_room(Caller *caller) {
        return keyed_count(&caller->api->locks, TURN) < WAITING_MAX
                       ? 0
                       : fail(&caller->fault, FAULT_RATE_LIMITED,
                              "too many are signing in at once; try again");
}

static int hash_in_turn(Caller *caller, const char *password, const char *setting, PasswordHash *ret) {
        Hashing hashing = { password, setting, .hash = ret };
        auto_keyed Keyed turn = {};

        keyed_lock(&turn, &caller->api->locks, TURN);
        int r = task_run_on_thread(compute, &hashing);
        return r < 0 ? r : hashing.is_done ? 0 : -ENOMEM;
}

int password_hash(Caller *caller, const char *password, PasswordHash *ret) {
        int r = require_room(caller);

        return r < 0 ? r : hash_in_turn(caller, password, NULL, ret);
}

int password_check(Caller *caller, const char *account, const char *password, const char *hash) {
        const char *name = FORMAT("password %s", account);
        PasswordHash computed;

        int r = require_room(caller);
        if (r >= 0)
                r = rate_require(name, guesses, "there were too many wrong passwords for this account",
                                 &caller->fault);
        if (r >= 0)
                r = hash_in_turn(caller, password, hash, &computed);
        if (r < 0 || !secret_equal(computed.text, hash))
                return MIN(r, 0);

        rate_forget(name);
        return 1;
}
