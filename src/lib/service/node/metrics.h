/* metrics.h: the node's metrics. Each daemon keeps its own counters and histograms, and the gauges come from
 * the database. */
#pragma once

#include "lib/service/service.h"

/* Gives an object with each daemon's metrics under its name, and the gauges under "". Each is in the form of
 * metrics_so_far(). A source that does not answer is left out, and the gauge space_up says so. */
json_t *metrics_gather(Service *service);
