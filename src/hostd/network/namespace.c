/* namespace.c: makes a sandbox's network namespace, and opens sockets inside it.
 *
 * A socket belongs for good to the namespace in which it was made. So the daemon enters a VMM's namespace,
 * opens a socket and leaves again at once. No task may park in between, since every other task would then run
 * in the wrong namespace. */
#include "hostd/network/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <linux/filter.h>
#include <linux/if_link.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>

#include "hostd/isolation/uid.h"
#include "hostd/network/netlink.h"
#include "lib/agent/protocol.h"
#include "lib/base/log.h"
#include "lib/egress/gateway.h"
#include "lib/host/jail.h"

#define MESSAGE_SIZE 1024
#define BACKLOG 1024

typedef struct Message {
        _Alignas(struct nlmsghdr) char bytes[MESSAGE_SIZE];
} Message;

DEFINE_CLEANUP(struct mnl_socket *, mnl_socket_close)
#define auto_netlink auto_cleanup(mnl_socket_closep)

static struct nlmsghdr *begin(Message *message, uint16_t type, uint16_t flags, const void *header,
                              size_t size) {
        struct nlmsghdr *request = mnl_nlmsg_put_header(message->bytes);

        request->nlmsg_type = type;
        request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
        memcpy(mnl_nlmsg_put_extra_header(request, size), header, size);
        return request;
}

static int perform(struct mnl_socket *netlink, const struct nlmsghdr *request) {
        return netlink_perform(netlink, request, request->nlmsg_len);
}

static int configure_link(struct mnl_socket *netlink, int index) {
        Message message = {};
        struct ifinfomsg link = { .ifi_index = index };
        struct nlmsghdr *request = begin(&message, RTM_SETLINK, 0, &link, sizeof(link));

        mnl_attr_put(request, IFLA_ADDRESS, ETH_ALEN, ether_aton(HOST_MAC));
        struct nlattr *families = mnl_attr_nest_start(request, IFLA_AF_SPEC);
        struct nlattr *ipv6 = mnl_attr_nest_start(request, AF_INET6);
        mnl_attr_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
        mnl_attr_nest_end(request, ipv6);
        mnl_attr_nest_end(request, families);

        /* A kernel without IPv6 refuses the attribute that turns IPv6 addresses off, and does not need it. */
        int r = perform(netlink, request);
        if (r == -EAFNOSUPPORT) {
                mnl_attr_nest_cancel(request, families);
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

        /* A permanent entry saves an ARP round trip, and does not count against the host's neighbour
         * table. */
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
        auto_netlink struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
        if (index == 0 || !netlink)
                return negative_errno();

        int r = configure_link(netlink, index);
        if (r >= 0)
                r = add_addresses(netlink, index);
        return r < 0 ? r : TAKE_FD(tap);
}

/* A daemon that stayed in a sandbox's namespace would be unsafe, so a failure here ends it. */
static void leave_namespace(const Host *host) {
        if (setns(host->own_network, CLONE_NEWNET) < 0) {
                log_errno(negative_errno(), "Cannot leave a network namespace");
                abort();
        }
}

int network_open_socket(const Host *host, int vmm_pidfd) {
        if (setns(vmm_pidfd, CLONE_NEWNET) < 0)
                return negative_errno();

        auto_fd int fd = checked(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
        leave_namespace(host);

        /* Binding to the tap proves that the socket is in a sandbox's namespace. A VMM that is still being
         * launched has not entered its own yet. */
        if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, JAIL_TAP, sizeof(JAIL_TAP)) < 0)
                return errno == ENODEV ? -ESRCH : negative_errno();
        return TAKE_FD(fd);
}

void guest_sockets_done(GuestSockets *sockets) {
        fd_close(&sockets->tcp);
        fd_close(&sockets->udp);
        fd_close(&sockets->raw);
}

/* Declares every address local to this namespace, so that the kernel delivers the packets that nftables
 * redirects. */
static int claim_all_addresses(int index) {
        auto_netlink struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
        struct rtmsg route = {
                .rtm_family = AF_INET,
                .rtm_table = RT_TABLE_MAIN,
                .rtm_protocol = RTPROT_STATIC,
                .rtm_scope = RT_SCOPE_HOST,
                .rtm_type = RTN_LOCAL,
        };
        Message message = {};
        if (!netlink)
                return negative_errno();

        struct nlmsghdr *request =
                begin(&message, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, &route, sizeof(route));
        mnl_attr_put_u32(request, RTA_OIF, (uint32_t) index);
        return perform(netlink, request);
}

static int transparent_socket(int type, int protocol, int level, int option, int value) {
        static const int on = 1;

        auto_fd int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
        if (fd < 0 || setsockopt(fd, IPPROTO_IP, IP_TRANSPARENT, &on, sizeof(on)) < 0 ||
            setsockopt(fd, level, option, &value, sizeof(value)) < 0)
                return negative_errno();
        return TAKE_FD(fd);
}

static int open_guest_sockets(GuestSockets *sockets) {
        const struct sockaddr_in address = {
                .sin_family = AF_INET,
                .sin_port = htons(GATEWAY_PORT),
                .sin_addr.s_addr = inet_addr(HOST_ADDRESS),
        };
        /* A raw socket gets a copy of every datagram, and this one only sends. */
        const struct sock_fprog take_nothing = { 1, &(struct sock_filter) BPF_STMT(BPF_RET | BPF_K, 0) };
        auto_netlink struct mnl_socket *netfilter = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC);

        int index = (int) if_nametoindex(JAIL_TAP);
        int r = index == 0 ? -ESRCH : netfilter ? filter_guest(netfilter) : -EPROTONOSUPPORT;
        if (r >= 0)
                r = claim_all_addresses(index);
        if (r >= 0)
                r = sockets->tcp = transparent_socket(SOCK_STREAM, 0, SOL_SOCKET, SO_REUSEADDR, true);
        if (r >= 0)
                r = sockets->udp = transparent_socket(SOCK_DGRAM, 0, IPPROTO_IP, IP_RECVORIGDSTADDR, true);
        if (r >= 0)
                r = sockets->raw = transparent_socket(SOCK_RAW, IPPROTO_UDP, IPPROTO_IP, IP_MTU_DISCOVER,
                                                      IP_PMTUDISC_DONT);
        if (r < 0)
                return r;

        if (setsockopt(sockets->raw, SOL_SOCKET, SO_ATTACH_FILTER, &take_nothing, sizeof(take_nothing)) < 0 ||
            bind(sockets->udp, (const struct sockaddr *) &address, sizeof(address)) < 0 ||
            bind(sockets->tcp, (const struct sockaddr *) &address, sizeof(address)) < 0)
                return negative_errno();
        return checked(listen(sockets->tcp, BACKLOG));
}

int network_open_guest_sockets(const Host *host, int vmm_pidfd, GuestSockets *ret) {
        if (setns(vmm_pidfd, CLONE_NEWNET) < 0)
                return negative_errno();

        int r = open_guest_sockets(ret);
        leave_namespace(host);
        if (r < 0)
                guest_sockets_done(ret);
        return r;
}

int network_guard_node(const Host *host) {
        if (setns(host->node_network, CLONE_NEWNET) < 0)
                return negative_errno();

        auto_netlink struct mnl_socket *netfilter = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC);
        leave_namespace(host);
        return netfilter ? filter_gateways(netfilter, UID_FIRST + UID_COUNT, UID_FIRST + 2 * UID_COUNT - 1)
                         : -EPROTONOSUPPORT;
}
