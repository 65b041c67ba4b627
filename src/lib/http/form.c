/* form.c: splits a multipart/form-data body into its parts, piece by piece, with libmicrohttpd's parser. */
#include "lib/http/internal.h"

#define FORM_BUFFER_SIZE (32 * KIB) /* Also bounds the headers of a part. */

static int begin_part(Form *form, const char *name, const char *filename) {
        free(form->name);
        free(form->filename);
        form->name = strdup(name);
        form->filename = strdup(filename);
        return json_array_append_new(form->parts, json_pack("{so so}", "name", json_string_nocheck(name),
                                                            "filename", json_string_nocheck(filename)));
}

static enum MHD_Result on_data(void *userdata, enum MHD_ValueKind, const char *name, const char *filename,
                               const char *, const char *, const char *data, uint64_t offset, size_t size) {
        Form *form = userdata;

        name = name ?: "";
        filename = filename ?: "";
        if (!form->parts)
                return MHD_NO;
        if (form_part_is_new(form, name, filename, offset) && begin_part(form, name, filename) < 0)
                return MHD_NO;

        form->offset = offset + size;
        if (size > 0 && json_array_append_new(form->parts, json_stringn_nocheck(data, size)) < 0)
                return MHD_NO;
        return MHD_YES;
}

int http_parse_form(HttpRequest *request, const Buffer *piece, json_t *parts) {
        Form *form = &request->form;

        if (!request->connection)
                return -ECONNRESET;
        if (!form->parser)
                form->parser =
                        MHD_create_post_processor(request->connection->mhd, FORM_BUFFER_SIZE, on_data, form);
        if (!form->parser)
                return -EBADMSG;

        /* Destroying the parser is how one learns whether the form was complete. */
        form->parts = parts;
        enum MHD_Result result = piece ? MHD_post_process(form->parser, buffer_data(piece), piece->size)
                                       : MHD_destroy_post_processor(TAKE_PTR(form->parser));
        form->parts = NULL;
        return result == MHD_YES ? 0 : -EBADMSG;
}

/* The parser points into the connection's headers, so it must go before they do. */
void form_stop(Form *form) {
        if (form->parser)
                (void) MHD_destroy_post_processor(TAKE_PTR(form->parser));
}

void form_done(Form *form) {
        free(form->name);
        free(form->filename);
}
