/* password.c: hashes and checks passwords, and limits how fast they can be guessed. */
#include "lib/service/account/password.h"

#include "lib/base/monitor.h"
#include "lib/base/recent.h"
#include "lib/service/access/rate.h"
#include "lib/task/budget.h"
#include "lib/task/semaphore.h"
#include "lib/task/thread.h"

#define TURN_TIMEOUT (30 * SEC)

typedef struct Limit {
        const char *name;
        Rate rate;
        const char *complaint;
} Limit;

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

/* Hashes take turns by address (see semaphore.h), so a crowd delays the sign-ins of others by one hash each.
 */
static int hash_in_turn(Caller *caller, const char *password, const char *setting, PasswordHash *ret) {
        static Semaphore turns = { .limit = 1 };
        Hashing hashing = { password, setting, .hash = ret };
        auto_permit Permit permit = {};

        if (semaphore_acquire(&turns, after(TURN_TIMEOUT), &permit) < 0)
                return fail(&caller->fault, FAULT_RATE_LIMITED, "too many are signing in at once; try again");

        int r = task_run_on_thread(compute, &hashing);
        return r < 0 ? r : hashing.is_done ? 0 : -ENOMEM;
}

int password_hash(Caller *caller, const char *password, PasswordHash *ret) {
        return hash_in_turn(caller, password, NULL, ret);
}

/* Counts the guess against every limit, or against none. */
static int count_guess(const Limit *limits, size_t count, Fault *fault) {
        for (size_t i = 0; i < count; i++) {
                int r = rate_require(limits[i].name, limits[i].rate, limits[i].complaint, fault);
                if (r < 0) {
                        while (i-- > 0)
                                rate_refund(limits[i].name, limits[i].rate);
                        return r;
                }
        }
        return 0;
}

int password_check(Caller *caller, const char *account, const char *password, const char *hash) {
        static RecentSet signed_in;
        IN_MONITOR;
        /* A caller who has shown no key is known by its address, which owns its task's memory account. */
        const char *source =
                caller->principal.key.text[0] ? caller->principal.key.text : task_account()->owner.text;
        const Limit limits[] = {
                { FORMAT("password from %s of %s", source, account),
                  { 15 * SEC, 5 },
                  "there were too many wrong passwords for this account" },
                { FORMAT("password from %s", source),
                  { SEC, 60 },
                  "there were too many wrong passwords from this address" },
                { FORMAT("password of %s", account),
                  { 5 * SEC, 20 },
                  "there were too many wrong passwords for this account" },
        };
        /* Others' guesses do not keep users from signing in where they have signed in before. */
        size_t count = caller->principal.key.text[0] || recent_has(&signed_in, limits[0].name)
                               ? 1
                               : ELEMENTSOF(limits);
        PasswordHash computed;

        int r = count_guess(limits, count, &caller->fault);
        if (r >= 0)
                r = hash_in_turn(caller, password, hash, &computed);
        if (r < 0 || !secret_equal(computed.text, hash))
                return MIN(r, 0);

        for (size_t i = 1; i < count; i++)
                rate_refund(limits[i].name, limits[i].rate);
        rate_forget(limits[0].name);
        recent_add(&signed_in, limits[0].name);
        return 1;
}
