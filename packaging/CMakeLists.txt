# Man pages, bash completion and the packages.

# Each page in docs/, but not in docs/internals/, is a man page too: commands.md is clogfs(1), and
# X.md is clogfs-X(7).
find_program(LOWDOWN lowdown REQUIRED)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page IN LISTS pages)
  cmake_path(GET page STEM topic)
  set(section 7)
  set(name clogfs-${topic})
  if(topic STREQUAL commands)
    set(section 1)
    set(name clogfs)
  endif()
  set(man_page ${CMAKE_CURRENT_BINARY_DIR}/${name}.${section}.gz)
  add_custom_command(OUTPUT ${man_page}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man-page.sh ${page} ${man_page} ${PROJECT_VERSION}
    DEPENDS ${page} man-page.sh man-page.awk
    VERBATIM)
  install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  list(APPEND man_pages ${man_page})
endforeach()
add_custom_target(man_pages ALL DEPENDS ${man_pages})

function(install_link target link)
  cmake_path(GET link FILENAME name)
  cmake_path(GET link PARENT_PATH folder)
  file(CREATE_LINK ${target} ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name} DESTINATION ${folder})
endfunction()
install_link(../man7/clogfs-setup.7.gz ${CMAKE_INSTALL_MANDIR}/man8/mount.clogfs.8.gz)

set(completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completion.bash DESTINATION ${completions} RENAME clogfs)
install_link(../man7/clogfs-crash-testing.7.gz ${CMAKE_INSTALL_MANDIR}/man1/clogfs-crash.1.gz)
install_link(clogfs ${completions}/clogfs-crash)
if(TARGET clogfs-lab)
  install_link(clogfs.1.gz ${CMAKE_INSTALL_MANDIR}/man1/clogfs-lab.1.gz)
  install_link(clogfs ${completions}/clogfs-lab)
endif()

set(CPACK_PACKAGE_CONTACT "The clogfs developers <developers@clogfs.example>")

string(TIMESTAMP changelog_date "%a, %d %b %Y %H:%M:%S +0000" UTC)
configure_file(changelog changelog @ONLY)
execute_process(COMMAND gzip -9nf ${CMAKE_CURRENT_BINARY_DIR}/changelog COMMAND_ERROR_IS_FATAL ANY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/changelog.gz ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

# The package has no maintainer scripts, so installing or removing it touches no cluster.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "FUSE filesystem for PostgreSQL's transaction-status files")
set(CPACK_PACKAGE_DESCRIPTION "\
clogfs is mounted over pg_xact, pg_commit_ts and pg_multixact. It checksums
their pages and heals them from a second copy. On PostgreSQL 13 and older it
also takes their fsyncs off the commit path. clogfs-crash cuts the power under
your own SQL, extension or script.

Installing it changes no cluster. See clogfs-setup(7).")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS fuse3)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, postgresql")
if(CLOGFS_BUNDLED_LIBRARIES)
  include(portable/packages.cmake)
endif()
include(CPack)
