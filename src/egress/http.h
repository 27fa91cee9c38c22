/* Reads a client's request or an origin's response, and writes what is to be passed on. Heads are written
 * anew from their parsed fields, and so is a request's framing. The next server therefore sees exactly one
 * request, for the destination that was checked, however it would have read the original. This module makes
 * no system calls. */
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
    bool has_head;           /* the head has been read; interim responses do not count */
    bool is_raw;             /* the rest is passed on as it is: a tunnel, or a response's body */
    bool is_complete;        /* a request has ended, and whatever follows is dropped */
    Destination destination; /* set for a request */
    int status;              /* set for a response */

    llhttp_t parser;
    size_t head_bytes;
    bool after_cr; /* the last byte of a response's head so far was a CR */
    Buf start;     /* the URL, or the reason phrase */
    Buf token;     /* the name or value that is being read */
    Strv fields;   /* names and values in turn */
    Buf *out;
    Error *err;
} HttpMessage;

/* The parser points back at the message, so the message must not move afterwards. */
void http_message_init(HttpMessage *message, HttpRole role);
void http_message_done(HttpMessage *message);

/* Parses the next bytes, which may be split anywhere, and appends what is to be passed on to out. After
 * -EBADMSG, the message must not be fed again. */
int http_message_feed(HttpMessage *message, const char *data, size_t length, Buf *out, Error *err);
