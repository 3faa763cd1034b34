# What the portable packages have besides the program, and how they differ from the Debian package.

# In lib/ the libraries are where the program looks, so it runs from the build tree too.
add_custom_target(bundle ALL
  COMMAND ${CMAKE_CURRENT_LIST_DIR}/bundle.sh ${CLOGFS_BUNDLED_LIBRARIES}
          ${PROJECT_BINARY_DIR}/lib/clogfs ${CMAKE_CURRENT_BINARY_DIR}/bundled
          $<TARGET_FILE:clogfs> $<TARGET_FILE:clogfs-crash>
  VERBATIM)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/clogfs DESTINATION lib)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bundled TYPE DOC)

set(CPACK_GENERATOR DEB RPM)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS OFF)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
# Only users other than root need its fusermount3.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS fuse3)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_COMPRESSION_TYPE xz)
set(CPACK_RPM_PACKAGE_LICENSE PostgreSQL)
set(CPACK_RPM_PACKAGE_GROUP Applications/Databases)
set(CPACK_RPM_PACKAGE_VENDOR "The clogfs developers")
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
# Otherwise the package would offer its private libraries to every other.
set(CPACK_RPM_PACKAGE_AUTOREQPROV OFF)
set(CPACK_RPM_PACKAGE_REQUIRES "/bin/bash, libc.so.6(GLIBC_2.28)(64bit)")
# The units and the scripts are for an installation in /usr.
set(CPACK_PACKAGE_RELOCATABLE OFF)
# A folder that two packages own with different modes is a conflict.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
  /usr/sbin /usr/lib/systemd /usr/lib/systemd/system
  /usr/share/bash-completion /usr/share/bash-completion/completions
  /usr/share/man /usr/share/man/man1 /usr/share/man/man7 /usr/share/man/man8)
# Build IDs would clash with another package's copy of a library, and FIPS mode refuses MD5.
set(CPACK_RPM_SPEC_MORE_DEFINE "\
%define _build_id_links none
%define _binary_filedigest_algorithm 8
%define _buildhost clogfs.example")
