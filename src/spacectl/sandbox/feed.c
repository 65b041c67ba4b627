/* feed.c: turns standard input into numbered frames. */
#include "spacectl/sandbox/feed.h"

#include "lib/base/encoding.h"
#include "spacectl/cli/report.h"

#define PIECE_SIZE (64 * KIB)
#define UNANSWERED_MAX 16
#define CTRL_D "\x04"

struct pollfd feed_awaited(const Feed *feed) {
        bool has_room = !feed->has_ended && feed->sent_seq - feed->answered_seq < UNANSWERED_MAX;

        return (struct pollfd) { .fd = has_room ? STDIN_FILENO : -EBADF, .events = POLLIN };
}

int feed_resume(const Feed *feed, WebSocket *socket) {
        return feed->has_ended ? websocket_queue(socket, json_pack("{ss sI}", "type", "close_stdin", "seq",
                                                                   (json_int_t) feed->sent_seq))
                               : 0;
}

int feed_send(Feed *feed, WebSocket *socket) {
        auto_buffer Buffer bytes = {}, text = {};

        ssize_t count = buffer_read(&bytes, STDIN_FILENO, PIECE_SIZE);
        if (count == -EAGAIN || count == -EINTR)
                return 0;
        /* A terminal that has hung up fails with EIO. From a file, an error must not pass for its end. */
        if (count < 0 && !feed->is_for_terminal)
                return report((int) count, "cannot read standard input: %s", strerror((int) -count));

        feed->has_ended = count <= 0;
        if (feed->has_ended && !feed->is_for_terminal)
                return feed_resume(feed, socket);

        if ((feed->has_ended && buffer_append_text(&bytes, CTRL_D) < 0) ||
            base64_encode(buffer_data(&bytes), bytes.size, &text) < 0)
                return report_oom();
        return websocket_queue(socket,
                               json_pack("{ss sI ss%}", "type", "input", "seq", (json_int_t) ++feed->sent_seq,
                                         "data_base64", buffer_data(&text), text.size));
}
