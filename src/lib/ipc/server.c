/* server.c: serves a table of Varlink methods, and checks who calls each. */
#include <pwd.h>

#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/ipc/idl.h"
#include "lib/ipc/ipc.h"
#include "lib/ipc/variant.h"
#include "lib/task/task.h"

#define METHODS_MAX 48

/* Varlink gives a callback neither its method's name nor data of its own, so each method gets a trampoline.
 */
typedef struct Binding {
        const IpcMethod *method;
        uid_t callers[4];
} Binding;

typedef struct Server {
        void *userdata;
        Binding bindings[METHODS_MAX];
} Server;

typedef struct Call {
        const IpcMethod *method;
        void *userdata;
        sd_varlink *link;
        json_t *parameters;
} Call;

static void call_free(Call *call) {
        sd_varlink_unref(call->link);
        json_decref(call->parameters);
        free(call);
}

DEFINE_CLEANUP(Call *, call_free)

static int send_reply(sd_varlink *link, const IpcReply *reply) {
        auto_variant sd_json_variant *body = NULL;

        int r = variant_from_json(reply->body, &body);
        for (size_t i = 0; r >= 0 && i < reply->n_fds; i++)
                r = sd_varlink_push_dup_fd(link, reply->fds[i]);
        return r < 0 ? r : sd_varlink_reply(link, body);
}

static void run_call(void *userdata) {
        auto_cleanup(call_freep) Call *call = userdata;
        auto_reply IpcReply reply = {};
        Fault fault = {};

        int r = call->method->handler(call->userdata, call->parameters, &reply, &fault);
        if (r >= 0)
                r = send_reply(call->link, &reply);
        if (r >= 0)
                return;

        if (fault.kind == FAULT_NONE)
                fault_set(&fault, FAULT_RUNTIME, "%s: %s", call->method->name, strerror(-r));
        sd_varlink_errorbo(call->link, IPC_ERROR, SD_JSON_BUILD_PAIR_INTEGER("errno", -r),
                           SD_JSON_BUILD_PAIR_STRING("message", fault.message),
                           SD_JSON_BUILD_PAIR_INTEGER("kind", fault.kind),
                           SD_JSON_BUILD_PAIR_STRING("field", fault.details[0].value));
}

static bool may_call(const Binding *binding, uid_t peer) {
        for (size_t i = 0; i < ELEMENTSOF(binding->callers); i++)
                if (peer == binding->callers[i])
                        return true;
        return peer == 0;
}

static int dispatch(sd_varlink *link, sd_json_variant *parameters, const Server *server, size_t index) {
        const Binding *binding = &server->bindings[index];
        uid_t peer;

        if (sd_varlink_get_peer_uid(link, &peer) < 0 || !may_call(binding, peer))
                return sd_varlink_error(link, SD_VARLINK_ERROR_PERMISSION_DENIED, NULL);

        auto_cleanup(call_freep) Call *call = malloc(sizeof(Call));
        if (!call)
                return -ENOMEM;

        *call = (Call) { binding->method, server->userdata, sd_varlink_ref(link),
                         variant_to_json(parameters) };
        int r = call->parameters ? sd_varlink_set_allow_fd_passing_output(link, true) : -EINVAL;
        if (r >= 0)
                r = task_spawn(run_call, call, NULL);
        if (r < 0)
                return r;

        TAKE_PTR(call);
        return 0;
}

/* clang-format off */
#define FOR_EACH_INDEX(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12) f(13) f(14) f(15) \
        f(16) f(17) f(18) f(19) f(20) f(21) f(22) f(23) f(24) f(25) f(26) f(27) f(28) f(29) f(30) f(31) \
        f(32) f(33) f(34) f(35) f(36) f(37) f(38) f(39) f(40) f(41) f(42) f(43) f(44) f(45) f(46) f(47)
#define DEFINE_TRAMPOLINE(index)                                                                        \
        static int trampoline_##index(sd_varlink *link, sd_json_variant *parameters,                    \
                                      sd_varlink_method_flags_t, void *server) {                        \
                return dispatch(link, parameters, server, index);                                       \
        }
#define NAME_TRAMPOLINE(index) trampoline_##index,

FOR_EACH_INDEX(DEFINE_TRAMPOLINE)
static const sd_varlink_method_t trampolines[METHODS_MAX] = { FOR_EACH_INDEX(NAME_TRAMPOLINE) };
/* clang-format on */

static int bind_method(sd_varlink_server *varlink, Server *server, size_t index, const IpcMethod *method) {
        if (index >= METHODS_MAX)
                return -E2BIG;

        server->bindings[index].method = method;
        for (size_t i = 0; i < ELEMENTSOF(method->callers) && method->callers[i]; i++) {
                const struct passwd *user = getpwnam(method->callers[i]);
                if (!user)
                        return -ESRCH;
                server->bindings[index].callers[i] = user->pw_uid;
        }
        return sd_varlink_server_bind_method(varlink, method->name, trampolines[index]);
}

/* From here on, sd-varlink checks each call against the definition before it runs the method's callback. */
static int add_definition(sd_varlink_server *varlink, const IpcMethod *methods) {
        const sd_varlink_interface *interface = interface_of(methods[0].name);
        const char *mismatch = ipc_find_mismatch(methods);

        if (mismatch)
                return log_errno(-EINVAL, "The method %s lacks a definition or a handler", mismatch);
        return interface ? sd_varlink_server_add_interface(varlink, interface) : 0;
}

static int serve(const IpcMethod *methods, void *userdata, bool exit_on_idle) {
        auto_cleanup(sd_varlink_server_unrefp) sd_varlink_server *varlink = NULL;
        auto_free Server *server = calloc(1, sizeof(Server));
        if (!server)
                return -ENOMEM;

        int r = sd_varlink_server_new(&varlink, SD_VARLINK_SERVER_INHERIT_USERDATA);
        if (r < 0)
                return r;

        server->userdata = userdata;
        sd_varlink_server_set_userdata(varlink, server);
        r = add_definition(varlink, methods);
        for (size_t i = 0; r >= 0 && methods[i].name; i++)
                r = bind_method(varlink, server, i, &methods[i]);
        if (r >= 0)
                r = sd_varlink_server_attach_event(varlink, task_event(), SD_EVENT_PRIORITY_NORMAL);
        if (r >= 0)
                r = sd_varlink_server_listen_auto(varlink);
        if (r > 0 && exit_on_idle && sd_varlink_server_set_exit_on_idle(varlink, true) < 0)
                r = -EINVAL;
        if (r <= 0)
                return r < 0 ? r : -ENOTSOCK;

        /* Both live as long as the process. */
        TAKE_PTR(varlink);
        TAKE_PTR(server);
        return 0;
}

int ipc_method_get_metrics(void *, const json_t *, IpcReply *reply, Fault *) {
        reply->body = metrics_so_far();
        return reply->body ? 0 : -ENOMEM;
}

int ipc_serve(const IpcMethod *methods, void *userdata) {
        return serve(methods, userdata, false);
}

int ipc_serve_connection(const IpcMethod *methods, void *userdata) {
        int r = serve(methods, userdata, true);
        return r < 0 ? r : sd_event_loop(task_event());
}
