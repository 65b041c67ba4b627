/* tproxy.h: the sockets at which a guest's traffic arrives. They are only watched, never read: the first
 * packet starts a gateway, which takes them over, and the first after its death starts another. */
#pragma once

#include "hostd/host.h"

/* Finds the VMs and the gateways of an earlier space-hostd. */
int tproxy_adopt_all(Host *host);

/* Before the guest runs. */
int tproxy_open(Host *host, const char *machine, int vmm_pidfd);

/* Once the VMM is gone. Waits for the gateway to hand over its records, and removes its cgroup. */
int tproxy_remove(Host *host, const char *machine);

/* The gateways that run, each with its machine and UID. The filter may name either. */
json_t *tproxy_list_gateways(const Host *host, const json_t *filter);
