# Only libcurl's headers: libcurl.c loads the library when --url is given.
pkg_check_modules(curl REQUIRED libcurl>=7.68)
target_include_directories(sandboxctl SYSTEM PRIVATE ${curl_INCLUDE_DIRS})
