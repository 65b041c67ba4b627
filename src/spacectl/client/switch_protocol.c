/* switch_protocol.c: HTTP's Upgrade. curl makes the connection, with its proxies and TLS, but cannot hand one
 * over after a 101. So the request is written here, and reply.c reads the answer. */
#include "spacectl/client/switch_protocol.h"

#include <poll.h>

#include "lib/base/text.h"
#include "spacectl/cli/report.h"
#include "spacectl/client/reply.h"

#define ANSWER_SIZE_MAX (64 * KIB)

int switched_fd(const Transfer *transfer) {
        curl_socket_t fd = CURL_SOCKET_BAD;

        curl_easy_getinfo(transfer->easy, CURLINFO_ACTIVESOCKET, &fd);
        return fd;
}

static ssize_t outcome(CURLcode result, size_t count) {
        return result == CURLE_OK ? (ssize_t) count : result == CURLE_AGAIN ? -EAGAIN : -ECONNRESET;
}

ssize_t switched_write(Transfer *transfer, const void *data, size_t size) {
        size_t count = 0;
        CURLcode result = curl_easy_send(transfer->easy, data, size, &count);

        return outcome(result, count);
}

static ssize_t receive(Transfer *transfer, void *out, size_t max) {
        size_t count = 0;
        CURLcode result = curl_easy_recv(transfer->easy, out, max, &count);

        return outcome(result, count);
}

ssize_t switched_read(Transfer *transfer, void *out, size_t max) {
        size_t size = MIN(max, transfer->received.size);

        if (size == 0)
                return receive(transfer, out, max);
        memcpy(out, buffer_data(&transfer->received), size);
        buffer_consume(&transfer->received, size);
        return (ssize_t) size;
}

static bool await(const Transfer *transfer, short events) {
        return poll(&(struct pollfd) { switched_fd(transfer), events, 0 }, 1,
                    (int) (transfer->silence_max / MSEC)) > 0;
}

static CURLcode send_head(Transfer *transfer, Buffer *head) {
        while (head->size > 0) {
                ssize_t count = switched_write(transfer, buffer_data(head), head->size);

                if (count >= 0)
                        buffer_consume(head, (size_t) count);
                else if (count != -EAGAIN || !await(transfer, POLLOUT))
                        return CURLE_SEND_ERROR;
        }
        return CURLE_OK;
}

static bool receive_more(Transfer *transfer) {
        char *room =
                transfer->received.size < ANSWER_SIZE_MAX ? buffer_reserve(&transfer->received, KIB) : NULL;
        ssize_t count = -ENOMEM;

        while (room && (count = receive(transfer, room, KIB)) == -EAGAIN && await(transfer, POLLIN))
                continue;
        transfer->received.size += (size_t) MAX(count, 0);
        return count > 0;
}

static CURLcode receive_answer(Transfer *transfer) {
        for (;;) {
                bool has_ended = !receive_more(transfer);

                int r = reply_parse(&transfer->received, has_ended, &transfer->status);
                if (r != 0)
                        return r > 0 ? CURLE_OK : CURLE_WEIRD_SERVER_REPLY;
                if (has_ended)
                        return transfer->status == 0 ? CURLE_GOT_NOTHING : CURLE_PARTIAL_FILE;
        }
}

int switch_protocol(Transfer *transfer, const Origin *origin, const char *path, const Id *token,
                    const char *lines) {
        const char *host = strstr(origin->url, "://") + strlen("://"), *base = strchrnul(host, '/');
        auto_buffer Buffer head = {};

        if (buffer_printf(
                    &head,
                    "GET %s%s HTTP/1.1\r\nHost: %.*s\r\nAuthorization: Bearer %s\r\nConnection: Upgrade\r\n%s\r\n",
                    base, path, (int) (base - host), host, token->text, lines) < 0)
                return report_oom();

        int r = transfer_start(transfer,
                               &(Request) { origin, "GET", path, token->text, "*/*", .only_connects = true });
        while (r >= 0 && !transfer->ended)
                transfer_pull(transfer, -EBADF);
        if (r >= 0 && transfer->result == CURLE_OK)
                transfer->result = send_head(transfer, &head);
        if (r >= 0 && transfer->result == CURLE_OK)
                transfer->result = receive_answer(transfer);
        return r;
}
