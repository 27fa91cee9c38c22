pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive>=3.6)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)

add_program(tree-archiver
    decompressor.c drafts.c faults.c live-change.c live-list.c live-pack.c live-walk.c main.c new-tree.c pack.c
    reader.c unpack.c upload.c zip.c ../live/location.c
    USES artifact-path PkgConfig::archive PkgConfig::zlib)
