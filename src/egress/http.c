#include "egress/http.h"

#include <inttypes.h>
#include <strings.h>

#define PORT_HTTP 80

static bool same_token(const char *a, const char *b) {
    return strcasecmp(a, b) == 0;
}

static bool list_has_token(const char *list, const char *token) {
    for (size_t length; *(list += strspn(list, ", \t")); list += length) {
        length = strcspn(list, ", \t");
        if (length == strlen(token) && strncasecmp(list, token, length) == 0)
            return true;
    }
    return false;
}

static bool is_request(const HttpMessage *m) {
    return m->role == HTTP_REQUEST_FOR_ORIGIN || m->role == HTTP_REQUEST_FOR_UPSTREAM;
}

static bool is_passed_on(const HttpMessage *m, const char *name) {
    /* A response's body is passed on unchanged, so its framing fields stay. For a request,
     * write_request_head() writes the framing and the Host field anew. */
    if (list_has_token("Content-Length Transfer-Encoding Trailer Host", name))
        return !is_request(m);
    if (list_has_token("Connection Proxy-Connection Keep-Alive Proxy-Authorization TE Upgrade", name))
        return false;

    for (size_t i = 0; i + 1 < m->fields.count; i += 2)
        if (same_token(m->fields.items[i], "Connection") && list_has_token(m->fields.items[i + 1], name))
            return false;
    return true;
}

static void write_fields(const HttpMessage *m) {
    for (size_t i = 0; i + 1 < m->fields.count; i += 2)
        if (is_passed_on(m, m->fields.items[i]))
            buf_printf(m->out, "%s: %s\r\n", m->fields.items[i], m->fields.items[i + 1]);
}

static int read_tunnel_target(HttpMessage *m) {
    if (destination_parse(buf_string(&m->start), m->start.length, &m->destination, m->err) < 0)
        return -EBADMSG;
    if (m->destination.port == 0)
        return refuse(m->err, -EBADMSG, "CONNECT needs HOST:PORT");
    m->is_raw = true;
    return 0;
}

static int read_url(HttpMessage *m, const char **ret_path) {
    static const char scheme[] = "http://";
    const char *url = buf_string(&m->start);

    if (strncasecmp(url, scheme, strlen(scheme)) != 0)
        return refuse(m->err, -EBADMSG, "this is a proxy: send an absolute http:// URL, or use CONNECT");

    const char *authority = url + strlen(scheme);
    size_t length = strcspn(authority, "/?#");
    if (memchr(authority, '@', length))
        return refuse(m->err, -EBADMSG, "send a user and password in the Authorization field, not the URL");
    if (destination_parse(authority, length, &m->destination, m->err) < 0)
        return -EBADMSG;
    if (m->destination.port == 0)
        m->destination.port = PORT_HTTP;

    /* Some servers would end the URL at a tab or a form feed, which llhttp lets through. */
    for (const char *c = authority + length; *c; c++)
        if ((unsigned char) *c <= ' ')
            return refuse(m->err, -EBADMSG, "the URL holds a control character");
    *ret_path = authority + length;
    return 0;
}

/* Refuses two kinds of field that llhttp accepts but that servers read in different ways, which could let a
 * client smuggle a second request. */
static int check_fields(const HttpMessage *m) {
    for (size_t i = 0; i + 1 < m->fields.count; i += 2) {
        const char *name = m->fields.items[i], *value = m->fields.items[i + 1];

        if (name[0] == '\0' || strchr(name, ' '))
            return refuse(m->err, -EBADMSG, "a field's name is empty or holds a space");
        if (same_token(name, "Transfer-Encoding") &&
            !(m->parser.flags & F_CHUNKED && same_token(value, "chunked")))
            return refuse(m->err, -EBADMSG, "the only transfer coding is \"chunked\"");
    }
    return 0;
}

static int write_request_head(HttpMessage *m) {
    const char *path = "";

    if (read_url(m, &path) < 0 || check_fields(m) < 0)
        return -EBADMSG;

    Destination shown = m->destination;
    if (shown.port == PORT_HTTP)
        shown.port = 0;
    DestinationText authority = destination_format(&shown);

    buf_printf(m->out, "%s ", llhttp_method_name(m->parser.method));
    if (m->role == HTTP_REQUEST_FOR_UPSTREAM)
        buf_printf(m->out, "http://%s", authority.text);
    buf_printf(m->out, "%s%.*s HTTP/1.%d\r\nHost: %s\r\n", path[0] == '/' ? "" : "/",
               (int) strcspn(path, "#"), path, m->parser.http_minor, authority.text);
    write_fields(m);
    if (m->parser.flags & F_CHUNKED)
        buf_append_string(m->out, "Transfer-Encoding: chunked\r\n");
    else if (m->parser.flags & F_CONTENT_LENGTH)
        buf_printf(m->out, "Content-Length: %" PRIu64 "\r\n", m->parser.content_length);
    buf_append_string(m->out, "Connection: close\r\n\r\n");
    return 0;
}

static void write_response_head(HttpMessage *m) {
    m->status = m->parser.status_code;
    m->is_raw = m->status >= HTTP_STATUS_OK || m->status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    if (m->role == HTTP_RESPONSE_TO_CONNECT)
        return;

    buf_printf(m->out, "HTTP/1.%d %03d %s\r\n", m->parser.http_minor, m->status, buf_string(&m->start));
    write_fields(m);
    /* Without "Connection: close", the client might send its next request on this connection, and so to this
     * origin, even if the request is meant for another host. */
    buf_append_string(m->out, m->is_raw ? "Connection: close\r\n\r\n" : "\r\n");
}

static int finish_head(HttpMessage *m) {
    if (m->parser.http_major != 1)
        return refuse(m->err, -EBADMSG, "only HTTP/1.0 and HTTP/1.1 are spoken here");
    if (is_request(m))
        return m->parser.method == HTTP_CONNECT ? read_tunnel_target(m) : write_request_head(m);
    write_response_head(m);
    return 0;
}

static void forget_head(HttpMessage *m) {
    buf_done(&m->start);
    buf_done(&m->token);
    strv_done(&m->fields);
}

static int on_start(llhttp_t *parser, const char *data, size_t length) {
    HttpMessage *m = parser->data;
    return buf_append(&m->start, data, length);
}

/* Fields that come after the head are trailers, which are dropped. */
static int on_token(llhttp_t *parser, const char *data, size_t length) {
    HttpMessage *m = parser->data;
    return m->has_head ? 0 : buf_append(&m->token, data, length);
}

static int on_token_complete(llhttp_t *parser) {
    HttpMessage *m = parser->data;

    if (m->has_head)
        return 0;
    if (m->fields.count / 2 == HTTP_FIELDS_MAX) {
        error_set(m->err, ERROR_PLAIN, -EBADMSG, "the head has more than %d fields", HTTP_FIELDS_MAX);
        return -1;
    }
    while (m->token.length > 0 && strchr(" \t", m->token.data[m->token.length - 1]))
        m->token.data[--m->token.length] = '\0';
    strv_add(&m->fields, buf_string(&m->token));
    buf_clear(&m->token);
    return 0;
}

static int on_head_complete(llhttp_t *parser) {
    HttpMessage *m = parser->data;

    if (finish_head(m) < 0)
        return -1;
    forget_head(m);
    m->has_head = is_request(m) || m->is_raw;
    if (m->is_raw)
        return HPE_PAUSED;
    /* Returning 1 tells llhttp that an interim response has no body, whatever its fields say. */
    return is_request(m) ? 0 : 1;
}

static int on_body(llhttp_t *parser, const char *data, size_t length) {
    HttpMessage *m = parser->data;
    bool as_chunk = parser->flags & F_CHUNKED && length > 0;

    if (as_chunk)
        buf_printf(m->out, "%zx\r\n", length);
    buf_append(m->out, data, length);
    if (as_chunk)
        buf_append_string(m->out, "\r\n");
    return 0;
}

static int on_message_complete(llhttp_t *parser) {
    HttpMessage *m = parser->data;

    if (!is_request(m))
        return 0;
    if (parser->flags & F_CHUNKED)
        buf_append_string(m->out, "0\r\n\r\n");
    m->is_complete = true;
    return HPE_PAUSED;
}

void http_message_init(HttpMessage *m, HttpRole role) {
    static const llhttp_settings_t settings = {
        .on_url = on_start,
        .on_status = on_start,
        .on_header_field = on_token,
        .on_header_field_complete = on_token_complete,
        .on_header_value = on_token,
        .on_header_value_complete = on_token_complete,
        .on_headers_complete = on_head_complete,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };

    *m = (HttpMessage){ .role = role };
    llhttp_init(&m->parser, is_request(m) ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
    m->parser.data = m;
    /* Responses are parsed leniently, so that one which a client would accept directly also works through the
     * proxy. Requests are parsed strictly. */
    llhttp_set_lenient_headers(&m->parser, !is_request(m));
    llhttp_set_lenient_keep_alive(&m->parser, !is_request(m));
}

void http_message_done(HttpMessage *m) {
    forget_head(m);
}

/* Returns how many bytes the parser took. */
static ssize_t parse(HttpMessage *m, const char *data, size_t length) {
    if (!m->has_head) {
        length = min_u64(length, HTTP_HEAD_MAX - m->head_bytes);
        if (length == 0)
            return refuse(m->err, -EBADMSG, "the head is longer than %" PRIu64 " bytes", HTTP_HEAD_MAX);
        m->head_bytes += length;
    }

    m->err->message[0] = '\0';
    llhttp_errno_t status = llhttp_execute(&m->parser, data, length);
    if (status == HPE_OK)
        return (ssize_t) length;
    if (status == HPE_PAUSED)
        return llhttp_get_error_pos(&m->parser) - data;
    if (m->err->message[0] != '\0')
        return -EBADMSG;
    return refuse(m->err, -EBADMSG, "not valid HTTP: %s", llhttp_get_error_reason(&m->parser));
}

/* Some servers end the lines of a head with a bare LF, and clients accept that. llhttp 9 refuses it, and
 * llhttp 8 drops the byte that follows a bare CR. So we show the parser no line ending but CR LF. */
static ssize_t parse_response_byte(HttpMessage *m, const char *byte) {
    if (m->after_cr && *byte != '\n')
        return refuse(m->err, -EBADMSG, "not valid HTTP: the head has a CR with no LF after it");
    if (!m->after_cr && *byte == '\n' && parse(m, "\r", 1) < 0)
        return -EBADMSG;
    m->after_cr = *byte == '\r';
    return parse(m, byte, 1);
}

int http_message_feed(HttpMessage *m, const char *data, size_t length, Buf *out, Error *err) {
    m->out = out;
    m->err = err;
    while (length > 0 && !m->is_raw && !m->is_complete) {
        ssize_t n = is_request(m) ? parse(m, data, length) : parse_response_byte(m, data);
        if (n < 0)
            return (int) n;
        data += n;
        length -= (size_t) n;
    }
    return m->is_raw ? buf_append(out, data, length) : 0;
}
