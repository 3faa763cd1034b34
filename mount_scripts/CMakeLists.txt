install(PROGRAMS mount.clogfs TYPE SBIN)
install(FILES systemd/clogfs@.service systemd/clogfs-watch@.service DESTINATION lib/systemd/system)

# These take effect only once an administrator links to them.
set(shared ${CMAKE_INSTALL_DATADIR}/clogfs)
install(DIRECTORY systemd DESTINATION ${shared} FILES_MATCHING PATTERN *.conf)
install(PROGRAMS patroni/start-server DESTINATION ${shared}/patroni)
install(PROGRAMS patroni/bin/postgres patroni/bin/pg_controldata patroni/bin/pg_rewind
        DESTINATION ${shared}/patroni/bin)
install(FILES clogfs-alerts.yml DESTINATION ${shared})
install(PROGRAMS container/entrypoint DESTINATION ${shared}/container)
install(PROGRAMS container/setup/postgres DESTINATION ${shared}/container/setup)
install(FILES container/Dockerfile container/compose.yaml container/kubernetes.yaml
        DESTINATION ${shared}/container)
