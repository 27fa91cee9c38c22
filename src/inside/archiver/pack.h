/* Writes a tar archive, from a parcel or entry by entry. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "inside/archiver/faults.h"
#include "shared/sandbox-wire/parcel.h"

/* Reads the parcel on standard input. Unless size_fd is -1, the archive's size is then written to it. */
int pack(int archive_fd, int size_fd, Error *err);

typedef struct Packer Packer;

int packer_open(int archive_fd, Packer **ret, Error *err);
/* Only a link has a target, and only a file has content. Returns -ENODATA if that ends too soon. */
int packer_add(Packer *packer, const ParcelHeader *header, const char *path, const char *target,
               FILE *content, Error *err);
/* Without this the archive gets no end, so that no reader takes it for whole. */
int packer_finish(Packer *packer, Error *err);
uint64_t packer_bytes(const Packer *packer);
void packer_free(Packer *packer);
DEFINE_AUTOPTR(Packer, packer, packer_free)

/* The target is NULL unless the entry is a link. */
ParcelHeader parcel_header_of(const char *path, const struct stat *st, const char *target);
