/* uid.h: gives each VMM, gateway and write guard a UID that no account and no other process has, so that none
 * of them can signal or trace another, or open its files. */
#pragma once

#include "hostd/host.h"

/* The VMMs' range lies above those that systemd gives to containers. The gateways' range follows it, and then
 * the write guards', all below 2^31. */
#define UID_FIRST 0x70000000U
#define UID_COUNT 0x100000U

/* Learns which UIDs the VMMs of an earlier space-hostd hold. */
int uid_scan(Host *host);

int uid_acquire(Host *host, const char *machine, uid_t *ret);

/* Returns 0 if the machine has no VMM. */
uid_t uid_of_gateway(const Host *host, const char *machine);

/* Call this only after the machine's VMM and gateway have exited. */
void uid_release(Host *host, const char *machine);

/* A write guard's UID follows from its VMM's, as a gateway's does. */
static inline uid_t uid_of_guard(uid_t vmm) {
        return vmm + 2 * UID_COUNT;
}
