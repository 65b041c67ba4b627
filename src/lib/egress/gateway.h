/* gateway.h: what space-hostd, space-egress and a gateway agree on.
 *
 * A gateway dials space-egress, which knows it by its UID, and they exchange the agent protocol's JSON
 * frames:
 *
 *   to the gateway                        from it
 *   {config, serial}                      {applied: serial}, once it has cut what the config forbids
 *   {logged: true}                        {log: [records], counters}, one batch at a time
 *   {ticket, credential?, retry_after?}   {ticket, take: [credentials]}, for those with a rate limit
 */
#pragma once

#define GATEWAY_PROGRAM "/usr/lib/space/space-gateway"
#define GATEWAY_CONTROL_DIRECTORY "/run/space/gateways"
#define GATEWAY_CONTROL_SOCKET GATEWAY_CONTROL_DIRECTORY "/link"

/* Where nftables delivers a guest's traffic, in its namespace. */
#define GATEWAY_PORT 15001

#define DNS_PORT 53

/* What a gateway inherits. The sockets are in the sandbox's namespace, and the process is in the node's. */
enum {
        GATEWAY_FD_TCP = 3,
        GATEWAY_FD_UDP,
        GATEWAY_FD_RAW, /* Sends UDP to the guest from any address and port. */
        GATEWAY_FD_VMM, /* A pidfd: the gateway ends with the VM. */
        GATEWAY_FD_END,
};

#define SYSTEM_CA_DIRECTORY "/etc/ssl/certs"
#define SYSTEM_CA_BUNDLE SYSTEM_CA_DIRECTORY "/ca-certificates.crt"

#define SECRET_PLACEHOLDER "{secret}"
#define BINDINGS_MAX 16 /* The most credentials on one request. */
#define HEADERS_MAX 32  /* The most headers that the gateway sets on one request. */
#define HTTP_PORT 80
#define HTTPS_PORT 443

/* The network log has this much of a path. */
#define LOGGED_PATH_MAX 256

/* The reason in the record of a connection whose requests are judged, and so get records of their own. */
#define REASON_JUDGED "each request is judged"

/* A part of the reason in the record of a request that sends data under a method such as GET. */
#define REASON_AS_POST "counts as a POST"
