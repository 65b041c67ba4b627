/* network.h: the node's network cards and addresses, and its settings as systemd-networkd's files. */
#pragma once

#include "lib/node/node.h"

/* Each with name, mac, link and driver. */
json_t *network_cards(void);
json_t *network_macs(void);

/* Puts the cards at the head of udev's queue. systemd-networkd leaves a card alone until udev has seen it. */
void network_announce_cards(void);

/* Those that other hosts can reach, without prefix lengths. */
json_t *network_addresses(void);

/* Whether the settings fit this machine's cards. Names the one card that a static address can mean. */
int network_check(json_t *settings, Fault *fault);

int network_write(const json_t *settings);

/* Drops all that the last settings made, and has systemd-networkd begin again. */
int network_restart(Fault *fault);

/* It exists only while the self-test runs, and its address is none of the node's. */
#define SELFTEST_LINK "space-selftest"
