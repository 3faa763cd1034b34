install(PROGRAMS mount.clogfs TYPE SBIN)
install(FILES systemd/clogfs@.service DESTINATION lib/systemd/system)

# These take effect only once an administrator links to them.
set(shared ${CMAKE_INSTALL_DATADIR}/clogfs)
install(DIRECTORY systemd DESTINATION ${shared} FILES_MATCHING PATTERN *.conf)
install(PROGRAMS patroni/postgres patroni/pg_controldata patroni/pg_rewind
        DESTINATION ${shared}/patroni)
install(FILES clogfs-alerts.yml DESTINATION ${shared} OPTIONAL)
