"""The explorer: crash an agent at every point that can be found, and compare its side effects.

in each worker    tracing      the lines that a tool executes
                  lookout      lists crash points, and stops at those of the schedule
                  tape         model turns, recorded once and replayed
in the harness    schedule     crash points and faults, and their short text form
                  execution    one run under one schedule
                  observation  what `observe` returned, kept and compared
                  oracle       the fault-free runs, and whether another run agrees with them
                  explorer     which schedules to run, in which order
                  search       seeded schedules of several faults, and shrinking
                  findings     failures with one cause, together
                  report, page what the user reads
                  memory       failing schedules, kept for next time
                  incident     what a real run's history says to explore
"""
