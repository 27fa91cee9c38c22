/* UTF-8, base64 and numbers as text. */
#pragma once

#include "base/buf.h"

/* The length of the valid character at s, or 0. Overlong forms, surrogates and values past U+10FFFF are
 * invalid. ret_code may be NULL. */
size_t utf8_decode(const char *s, size_t length, uint32_t *ret_code);
size_t utf8_valid_prefix(const char *s, size_t length);
/* How many bytes at the end begin a character that more input could complete. */
size_t utf8_incomplete_tail(const char *s, size_t length);
/* Appends s with U+FFFD in place of each invalid byte. */
void utf8_repair(const char *s, size_t length, Buf *out);

static inline bool utf8_is_valid(const char *s, size_t length) {
    return utf8_valid_prefix(s, length) == length;
}

static inline bool unicode_is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f);
}

/* One line that is safe in a log or on a terminal: control characters and invalid bytes become \xNN, and
 * what does not fit in max_length bytes becomes "...". */
char *text_printable(const char *s, size_t max_length);

/* Whether a person who wrote one probably meant the other: they differ in case, '_', '-' or one typo. */
bool text_is_near(const char *a, const char *b);

char *base64_encode(const void *data, size_t length);
/* Takes the standard and the URL alphabet, with or without padding and line breaks. */
int base64_decode(const char *s, size_t length, Buf *out);

/* Decimal digits and nothing else. */
int parse_u64(const char *s, uint64_t *ret);

typedef struct SizeText {
    char text[24];
} SizeText;
/* "512 MiB" */
SizeText format_bytes(uint64_t bytes);
