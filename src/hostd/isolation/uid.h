/* uid.h: a UID for each VMM and each gateway, which no account and no other process has. */
#pragma once

#include "hostd/host.h"

/* Above the ranges that systemd gives to containers, below 2^31. The gateways' range follows the VMMs'. */
#define UID_FIRST 0x70000000U
#define UID_COUNT 0x100000U

/* Learns which UIDs the VMMs of an earlier space-hostd hold. */
int uid_scan(Host *host);

int uid_acquire(Host *host, const char *machine, uid_t *ret);

/* 0 if the machine has no VMM. */
uid_t uid_of_gateway(const Host *host, const char *machine);

/* Only once the machine's VMM and gateway are gone. */
void uid_release(Host *host, const char *machine);

/* A write guard's UID follows from its VMM's, as a gateway's does. */
static inline uid_t uid_of_guard(uid_t vmm) {
        return vmm + 2 * UID_COUNT;
}
