/* netlink.c: sends one netlink request to the kernel, and waits for its answer. */
#include "hostd/network/netlink.h"

int netlink_perform(struct mnl_socket *netlink, const void *request, size_t size) {
        _Alignas(struct nlmsghdr) char reply[NETLINK_SIZE_MAX];

        if (mnl_socket_sendto(netlink, request, size) < 0)
                return negative_errno();

        ssize_t received = mnl_socket_recvfrom(netlink, reply, sizeof(reply));
        return received < 0 || mnl_cb_run(reply, (size_t) received, 0, 0, NULL, NULL) < 0 ? negative_errno()
                                                                                          : 0;
}
