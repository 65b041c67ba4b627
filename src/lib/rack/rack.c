/* rack.c: reads this node's ID in its rack, and calls space-link to reach the other nodes. */
#include "lib/rack/rack.h"

#include <threads.h>

#include "lib/base/file.h"
#include "lib/base/uuid.h"

static Uuid own_node;

static void read_own_node(void) {
        (void) file_read_line(AT_FDCWD, MEMBER_ID_FILE, own_node.text, sizeof(own_node.text));
}

const char *rack_own_node(void) {
        static once_flag once = ONCE_FLAG_INIT;

        call_once(&once, read_own_node);
        return own_node.text[0] ? own_node.text : NULL;
}

bool rack_is_remote(const char *node) {
        return node && rack_own_node() && !streq(node, rack_own_node());
}

int rack_dial(const char *node, json_t *request, usec_t deadline, Fault *fault) {
        auto_reply IpcReply reply = {};

        int r = ipc_call(LINK_ADDRESS, LINK_METHOD("Dial"),
                         json_pack("{ss so}", "node", node, "request", request), deadline, &reply, fault);
        return r < 0 ? r : reply.n_fds == 1 ? TAKE_FD(reply.fds[0]) : -EPROTO;
}

int rack_call(const char *node, const char *method, json_t *parameters, usec_t deadline, IpcReply *reply,
              Fault *fault) {
        return ipc_call_once(LINK_ADDRESS, LINK_METHOD("Call"),
                             json_pack("{ss s{ss ss so}}", "node", node, "request", "service", "call",
                                       "method", method, "parameters", parameters),
                             deadline, reply, fault);
}
