/* server.h: connections from the host. Each carries a request, then its reply or its stream, and then
 * perhaps another. */
#pragma once

#include "agent/process/process.h"

struct Connection {
        LIST_ENTRY(Connection) link;
        Agent *agent;
        sd_event_source *socket;
        Buffer input, output;
        bool requested; /* The request has come. */
        bool complete;  /* Nothing follows what is in the output. */
        bool is_wanted_again,
                is_kept; /* The request has asked to keep the connection; the reply has agreed. */

        /* If the reply is a stream, this adds more to the output once all of it has been sent. */
        void (*refill)(Connection *connection);
        Reader reader;
        bool announced, truncated;
};

int server_start(Agent *agent);

/* Closes every connection but this one. */
void server_drop_others(Connection *connection);

/* Queues a message, and consumes it. */
void connection_put(Connection *connection, json_t *message);

/* The same for the call's last message. */
void connection_finish(Connection *connection, json_t *message);

/* Sends what it can. It may free the connection. */
void connection_flush(Connection *connection);
