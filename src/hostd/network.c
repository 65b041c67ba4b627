/* network.c: see network.h. */
#include "hostd/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <linux/if_link.h>
#include <linux/if_tun.h>
#include <linux/ip.h>
#include <linux/rtnetlink.h>

#include "lib/agent/protocol.h"
#include "lib/base/log.h"
#include "lib/host/jail.h"

#define MESSAGE_SIZE 1024

typedef struct Message {
        _Alignas(struct nlmsghdr) char bytes[MESSAGE_SIZE];
} Message;

DEFINE_CLEANUP(struct mnl_socket *, mnl_socket_close)

static struct nlmsghdr *begin(Message *message, uint16_t type, uint16_t flags, const void *header,
                              size_t size) {
        struct nlmsghdr *request = mnl_nlmsg_put_header(message->bytes);

        request->nlmsg_type = type;
        request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
        memcpy(mnl_nlmsg_put_extra_header(request, size), header, size);
        return request;
}

static int perform(struct mnl_socket *netlink, const struct nlmsghdr *request) {
        Message reply;

        if (mnl_socket_sendto(netlink, request, request->nlmsg_len) < 0)
                return negative_errno();

        ssize_t size = mnl_socket_recvfrom(netlink, reply.bytes, sizeof(reply.bytes));
        return size < 0 || mnl_cb_run(reply.bytes, (size_t) size, 0, 0, NULL, NULL) < 0 ? negative_errno()
                                                                                        : 0;
}

static int configure_link(struct mnl_socket *netlink, int index) {
        Message message = {};
        struct ifinfomsg link = { .ifi_index = index };
        struct nlmsghdr *request = begin(&message, RTM_SETLINK, 0, &link, sizeof(link));

        mnl_attr_put(request, IFLA_ADDRESS, ETH_ALEN, ether_aton(HOST_MAC));
        struct nlattr *families = mnl_attr_nest_start(request, IFLA_AF_SPEC);

        /* There is no link to forward to. With this on, the kernel tells the guest so, and its connect()
         * fails at once where it would hang. */
        struct nlattr *ipv4 = mnl_attr_nest_start(request, AF_INET);
        struct nlattr *settings = mnl_attr_nest_start(request, IFLA_INET_CONF);
        mnl_attr_put_u32(request, IPV4_DEVCONF_FORWARDING, 1);
        mnl_attr_nest_end(request, settings);
        mnl_attr_nest_end(request, ipv4);

        struct nlattr *ipv6 = mnl_attr_nest_start(request, AF_INET6);
        mnl_attr_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
        mnl_attr_nest_end(request, ipv6);
        mnl_attr_nest_end(request, families);

        /* A kernel without IPv6 refuses the last part, and has no need of it. */
        int r = perform(netlink, request);
        if (r == -EAFNOSUPPORT) {
                mnl_attr_nest_cancel(request, ipv6);
                mnl_attr_nest_end(request, families);
                r = perform(netlink, request);
        }
        if (r < 0)
                return r;

        link.ifi_flags = link.ifi_change = IFF_UP;
        return perform(netlink, begin(&message, RTM_SETLINK, 0, &link, sizeof(link)));
}

static int add_addresses(struct mnl_socket *netlink, int index) {
        Message message = {};
        struct ifaddrmsg address = {
                .ifa_family = AF_INET,
                .ifa_prefixlen = LINK_PREFIX_LENGTH,
                .ifa_index = (uint32_t) index,
        };
        struct ndmsg neighbour = { .ndm_family = AF_INET, .ndm_ifindex = index, .ndm_state = NUD_PERMANENT };

        struct nlmsghdr *request = begin(&message, RTM_NEWADDR, NLM_F_CREATE, &address, sizeof(address));
        mnl_attr_put_u32(request, IFA_LOCAL, inet_addr(HOST_ADDRESS));
        int r = perform(netlink, request);
        if (r < 0)
                return r;

        /* Permanent: it saves a round trip, and does not count against the host's neighbour table. */
        request = begin(&message, RTM_NEWNEIGH, NLM_F_CREATE, &neighbour, sizeof(neighbour));
        mnl_attr_put_u32(request, NDA_DST, inet_addr(GUEST_ADDRESS));
        mnl_attr_put(request, NDA_LLADDR, ETH_ALEN, ether_aton(GUEST_MAC));
        return perform(netlink, request);
}

int network_enter_new(uid_t owner, bool persistent) {
        struct ifreq request = { .ifr_name = JAIL_TAP, .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };

        if (unshare(CLONE_NEWNET) < 0)
                return negative_errno();

        auto_fd int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
        if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0 ||
            ioctl(tap, TUNSETOWNER, (unsigned long) owner) < 0 ||
            (persistent && ioctl(tap, TUNSETPERSIST, 1UL) < 0))
                return negative_errno();

        int index = (int) if_nametoindex(JAIL_TAP);
        auto_cleanup(mnl_socket_closep) struct mnl_socket *netlink =
                mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
        if (index == 0 || !netlink)
                return negative_errno();

        int r = configure_link(netlink, index);
        if (r >= 0)
                r = add_addresses(netlink, index);
        return r < 0 ? r : TAKE_FD(tap);
}

int network_open_socket(const Host *host, int vmm_pidfd) {
        if (setns(vmm_pidfd, CLONE_NEWNET) < 0)
                return negative_errno();

        auto_fd int fd = checked(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
        if (setns(host->own_network, CLONE_NEWNET) < 0) {
                log_errno(negative_errno(), "Cannot leave a sandbox's network namespace");
                abort();
        }

        /* Fails unless the socket really is beside a tap: a process that is being launched is
         * still in the node's own namespace. */
        if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, JAIL_TAP, sizeof(JAIL_TAP)) < 0)
                return errno == ENODEV ? -ESRCH : negative_errno();
        return TAKE_FD(fd);
}
