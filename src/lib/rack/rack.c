/* rack.c: reads this node's ID in its rack, and calls space-link to reach the other nodes. */
#include "lib/rack/rack.h"

#include "lib/base/file.h"
#include "lib/base/uuid.h"

const char *rack_own_node(void) {
        static bool is_known;
        static Uuid node;

        if (!is_known)
                (void) file_read_line(AT_FDCWD, MEMBER_ID_FILE, node.text, sizeof(node.text));
        is_known = true;
        return node.text[0] ? node.text : NULL;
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
