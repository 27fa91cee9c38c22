add_module(base
    alloc.c buf.c envfile.c error.c fd.c fs.c hash.c json.c json-fields.c json-read.c json-sequence.c
    json-write.c log.c patience.c socket.c strv.c text.c tree.c userns.c
    USES PkgConfig::yajl PkgConfig::sodium)
