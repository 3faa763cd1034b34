# Reshapes a page of the manual for a terminal. Its title becomes the NAME section, links to other
# pages name their man pages or source files, and each row of a table becomes a paragraph under its
# first cell, because the tables are too wide for 80 columns.

function with_man_links(text,    link, page, done) {
  while (match(text, /\]\((internals\/[a-z-]+|\.\.\/README|[a-z-]+)\.md[^)]*\)/)) {
    link = substr(text, RSTART + 2, RLENGTH)
    page = substr(link, 1, index(link, ".md") - 1)
    if (page == "../README") page = "README.md in the source"
    else if (page ~ /^internals/) page = "docs/" page ".md in the source"
    else page = page == "commands" ? "clogfs(1)" : "clogfs-" page "(7)"
    done = done substr(text, 1, RSTART + RLENGTH - 1) " (see " page ")"
    text = substr(text, RSTART + RLENGTH)
  }
  return done text
}

function split_row(row, cells,    count, i) {
  gsub(/\\\|/, "\001", row)
  gsub(/^\| *| *\|$/, "", row)
  count = split(row, cells, / *\| */)
  for (i = 1; i <= count; ++i) gsub(/\001/, "|", cells[i])
  return count
}

NR == 1 {
  summary = name == "clogfs" ? "batch and protect PostgreSQL's transaction-status files" : substr($0, 3)
  print "## NAME\n\n" name " - " summary "\n\n## DESCRIPTION"
  next
}
/^ *```/ { in_code = !in_code }
in_code { print; next }
/^!\[/ { next }
!/^\|/ { in_table = 0; print with_man_links($0); next }

!in_table { in_table = 1; columns = split_row($0, headings); next }
/^\|[-:| ]+$/ { next }
{
  split_row(with_man_links($0), cells)
  printf "%s%s\n: ", (cells[1] ~ /^[0-9]+$/ ? headings[1] " " : ""), cells[1]
  for (i = 2; i <= columns; ++i) {
    printf "%s%s%s\n", (columns > 2 ? "*" headings[i] ":* " : ""), cells[i], (i < columns ? "  " : "")
  }
  print ""
}
