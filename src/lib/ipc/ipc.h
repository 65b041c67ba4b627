/* ipc.h: calls between the daemons, over Varlink.
 *
 * Callers and handlers see only jansson values: sd-json, which sd-varlink needs, stays inside this library. A
 * caller's task parks until the reply has come, and each handler runs in a task of its own. A reply can carry
 * file descriptors. Each method lists the users who may call it, and the server checks them against the UID
 * that the kernel reports. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/fault.h"
#include "lib/base/json.h"

#define HOSTD_ADDRESS "/run/space/hostd.varlink"
#define HOSTD_METHOD(name) "io.space.Host." name

#define WORKER_ADDRESS "/run/space/worker.varlink"
#define WORKER_METHOD(name) "io.space.Worker." name

#define EGRESS_ADDRESS "/run/space/egress.varlink"
#define EGRESS_METHOD(name) "io.space.Egress." name

#define BUILDER_ADDRESS "/run/space/builder.varlink"
#define BUILDER_METHOD(name) "io.space.Builder." name

#define WEBHOOKS_ADDRESS "/run/space/webhooks.varlink"
#define WEBHOOKS_METHOD(name) "io.space.Webhooks." name

#define LINK_ADDRESS "/run/space/link.varlink"
#define LINK_METHOD(name) "io.space.Link." name

#define STORE_ADDRESS "/run/space/store.varlink"
#define STORE_METHOD(name) "io.space.Store." name

#define SECRETS_ADDRESS "/run/space/secrets.varlink"
#define SECRETS_METHOD(name) "io.space.Secrets." name

#define ADMIN_ADDRESS "/run/space/admin.varlink"
#define ADMIN_METHOD(name) "io.space.Admin." name

typedef struct IpcReply {
        json_t *body;
        size_t n_fds;
        int fds[2];
} IpcReply;

void ipc_reply_done(IpcReply *reply);
#define auto_reply auto_cleanup(ipc_reply_done)

/* Adds a descriptor to the reply, which then owns it. A negative one is an error, which it returns. */
int ipc_reply_add_fd(IpcReply *reply, int fd);

/* Consumes the parameters. A call is sent again if the server restarts meanwhile, so every method must be
 * safe to repeat. On failure it returns the method's errno and fills in the fault. reply may be NULL. */
int ipc_call(const char *address, const char *method, json_t *parameters, usec_t deadline, IpcReply *reply,
             Fault *fault);

/* Like ipc_call(), but for a method that must not be repeated, and whose fault is meant for the user as it
 * is. */
int ipc_call_once(const char *address, const char *method, json_t *parameters, usec_t deadline,
                  IpcReply *reply, Fault *fault);

typedef struct IpcMethod {
        const char *name;
        /* Runs in a task of its own. On failure it returns -errno, and may say more in the fault. */
        int (*handler)(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault);
        const char *callers[4]; /* User names. Root may call everything. */
} IpcMethod;

/* A handler that any daemon may list. It gives metrics_so_far(). */
int ipc_method_get_metrics(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault);

/* The two interfaces that root serves have definitions, in host_interface.c and admin_interface.c. For a
 * table of their methods, this returns the name of one that is only in the table or only in the definition,
 * or NULL. A server does not start with such a table. */
const char *ipc_find_mismatch(const IpcMethod *methods);

/* Serves the methods, which end with an empty entry, on the socket that systemd passed. */
int ipc_serve(const IpcMethod *methods, void *userdata);

/* Like ipc_serve(), but for a program that systemd starts for one connection. It runs the event loop until
 * that connection has ended. */
int ipc_serve_connection(const IpcMethod *methods, void *userdata);
