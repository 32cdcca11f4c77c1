; R0 = the dot product of the N taps at AR0 and the ring of BK samples at AR1. RC is N - 2.
                MPYF3   *AR0++, *AR1++%, R0
                LDF     0.0, R2
                RPTS    RC
                MPYF3   *AR0++, *AR1++%, R0
        ||      ADDF3   R0, R2, R2
                ADDF    R2, R0
                RETS
                .sect   "ram"
signal          .space  128
taps            .space  64
