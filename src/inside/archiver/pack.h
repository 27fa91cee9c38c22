/* Turns a parcel into a tar archive. */
#pragma once

#include "base/error.h"

/* Reads the parcel on standard input. Unless size_fd is -1, the archive's size is then written to it. */
int pack(int archive_fd, int size_fd, Error *err);
