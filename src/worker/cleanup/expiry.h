/* expiry.h: drops the rows and the kits that have expired, at the worker's start and then every hour. */
#pragma once

#include "worker/worker.h"

int expiry_start(Worker *worker);
