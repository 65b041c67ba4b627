/* admin.h: space-admin, which changes the node itself: its settings, disks, certificate, release and place in
 * a rack.
 *
 * It is not a daemon. systemd starts one as root for each Varlink connection, and for each step of the boot
 * that main.c lists. A call that takes long, or that may cut its caller off, replies first and then does the
 * rest in the same process. That rest is a job, whose progress GetJob reports. A file lock lets one change
 * happen at a time.
 *
 * The program is the top of four layers, each of which uses only those after it: src/admin, firstboot/ (the
 * boot and the set-up), upgrade/ (releases, backups and resets) and src/lib/node. lib/ipc/admin_interface.c
 * defines its methods.
 *
 * It trusts space-api to have checked the admin key. It does not trust space-claim, and checks a claim's code
 * itself. */
#pragma once

#include "lib/ipc/ipc.h"
#include "lib/node/node.h"

typedef struct Admin Admin;

struct Admin {
        int lock;

        /* What to do after the reply has been sent, if anything. */
        int (*then)(Admin *admin, Fault *fault);
        json_t *request, *before;

        /* A job that streams has two sockets: one for the bytes, and one on which the caller waits for the
         * outcome. */
        int data, outcome;
};

extern const IpcMethod admin_methods[];

/* Takes the lock, which is held until the process ends. */
int admin_lock(Admin *admin, Fault *fault);

/* Sleeps long enough for the reply to reach the client, before a step that may cut the connection. */
void admin_wait_for_reply_delivery(void);

#define METHOD(name) int name(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault)

/* settings.c */
METHOD(method_get_settings);
METHOD(method_change_settings);
METHOD(method_confirm_settings);
METHOD(method_claim);
int settings_revert(Fault *fault);

/* Puts all network cards on DHCP if none of the configured ones exists. After a change of mainboard, nothing
 * could otherwise reach the node. */
int settings_fall_back(Fault *fault);

/* diagnostics.c */
METHOD(method_get_diagnostics);

/* jobs.c */

/* Takes the lock, and keeps the parameters as the request. `what` names the job in the error that a container
 * gets, and is NULL for a job that a container can do too. */
int admin_job_prepare(Admin *admin, const json_t *parameters, const char *what, Fault *fault);

/* Replies with a new job, and has the function do it after the reply. */
int admin_job_answer(Admin *admin, const char *kind, int (*then)(Admin *admin, Fault *fault),
                     IpcReply *reply);

METHOD(method_get_job);
METHOD(method_change_pool);
METHOD(method_upgrade);
METHOD(method_roll_back);
METHOD(method_reboot);
METHOD(method_power_off);
METHOD(method_factory_reset);
METHOD(method_test);
METHOD(method_back_up);
METHOD(method_restore);
