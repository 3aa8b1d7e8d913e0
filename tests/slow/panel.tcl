# A window with a blinking cursor, a ticking clock, a dead button, a counter and a checkbox.
# Its title is its argument. ctrl+s saves what it holds to TITLE.txt, and leaves a lock file.
set name [lindex $argv 0]
set count 0
set ticked 0
wm title . $name
wm geometry . 600x400+0+0
place [entry .text -textvariable text -insertontime 500 -insertofftime 500] -x 20 -y 20 -width 400 -height 30
place [label .clock -textvariable now] -x 480 -y 20
place [button .dead -text Export -takefocus 0] -x 20 -y 100 -width 120 -height 40
place [button .add -text Add -command {incr count}] -x 20 -y 180 -width 120 -height 40
place [label .count -textvariable count] -x 160 -y 190
place [checkbutton .box -text Tick -variable ticked] -x 20 -y 260 -width 120 -height 40
proc tick {} {
    set ::now [clock format [clock seconds] -format %H:%M:%S -gmt 1]
    after 200 tick
}
bind . <Control-s> {
    set file [open $name.txt w]
    fconfigure $file -encoding utf-8
    puts $file "$count $ticked $text"
    close $file
    close [open .~lock.$name.txt# w]
}
bind . <ButtonRelease-1> {if {"%W" eq "."} {set text "released at %X,%Y"}}
bind . <Button-5> {incr count 100}
tick
focus .text
