/* peer.h: connections between nodes. The caller sends a request and gets an answer. After that, a service
 * that has a stream carries its bytes both ways. These are the services, with the fields that each request
 * has:
 *
 *   agent   machine               a connection to that guest's agent
 *   blob    id                    an upload, as space-hostd gives it
 *   call    method, parameters    a method of space-egress or space-admin; the answer has its reply
 *   witness                       the answer's reply is the node's testimony, as witness.h describes it */
#pragma once

#include "link/link.h"

void peer_serve(Link *link, int fd);

/* Both take "node" and "request". Dial replies with a socket for the stream, and Call with the reply. */
int method_dial(void *link, const json_t *parameters, IpcReply *reply, Fault *fault);
int method_call(void *link, const json_t *parameters, IpcReply *reply, Fault *fault);
