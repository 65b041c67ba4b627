/* daemons.h: starts space-builder and space-webhooks if they have work. They otherwise start only at their
 * first call, and a reboot, or a webhook that was added on another node, may have left them something
 * to do. */
#pragma once

#include "worker/worker.h"

int daemon_starter_start(Worker *worker);
