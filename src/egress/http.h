/* Reads a client's request or an origin's response, and writes what is to be passed on. Heads are written
 * anew from their parsed fields, and so is a request's framing: whoever comes next sees one request, for the
 * destination that was checked, however it would have read the original. No system calls. */
#pragma once

#include <llhttp.h>

#include "base/buf.h"
#include "base/strv.h"
#include "shared/egress-rules/destination.h"

#define HTTP_HEAD_MAX (64 * KIB)
#define HTTP_FIELDS_MAX 256

typedef enum HttpRole {
    HTTP_REQUEST_FOR_ORIGIN,
    HTTP_REQUEST_FOR_UPSTREAM, /* keeps its absolute URL */
    HTTP_RESPONSE_FOR_CLIENT,
    HTTP_RESPONSE_TO_CONNECT, /* only what follows the head is passed on */
} HttpRole;

typedef struct HttpMessage {
    HttpRole role;
    bool has_head;           /* for a response, the final one */
    bool is_raw;             /* the rest is passed on as it is: a tunnel, or a response's body */
    bool is_complete;        /* a request has ended, and whatever follows is dropped */
    Destination destination; /* of a request */
    int status;              /* of a response */

    llhttp_t parser;
    size_t head_bytes;
    Buf start;   /* the URL, or the reason phrase */
    Buf token;   /* the name or value that is being read */
    Strv fields; /* names and values in turn */
    Buf *out;
    Error *err;
} HttpMessage;

/* The message must not move afterwards. */
void http_message_init(HttpMessage *message, HttpRole role);
void http_message_done(HttpMessage *message);

/* Takes the next bytes, split anywhere, and appends to out. After -EBADMSG the message takes no more. */
int http_message_feed(HttpMessage *message, const char *data, size_t length, Buf *out, Error *err);
