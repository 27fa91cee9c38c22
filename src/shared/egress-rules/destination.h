/* A host and a port, brought to one spelling so that what is matched is what is connected to. */
#pragma once

#include "base/error.h"
#include "shared/egress-rules/address.h"

#define DESTINATION_HOST_MAX 253

typedef struct Destination {
    /* A name in lower case without a final dot, or an address as address_format() writes it. */
    char host[DESTINATION_HOST_MAX + 1];
    uint16_t port;
    bool is_address;
    Address address;
} Destination;

typedef struct DestinationText {
    char text[DESTINATION_HOST_MAX + sizeof "[]:65535"];
} DestinationText;

/* "host", "host:port" or "[ipv6]:port". The port is 0 where none is given. IPv4 is taken in every spelling
 * that a resolver would take (2130706433, 0x7f.1), so that none of them passes for a name. */
int destination_parse(const char *text, size_t length, Destination *ret, Error *err);
/* A port of 0 is left out. */
DestinationText destination_format(const Destination *destination);
