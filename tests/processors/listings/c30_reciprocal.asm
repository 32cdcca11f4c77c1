; R0 = 1 / R0, by Newton's method from a power of two. R2 is preserved.
                POP     BK
                PUSH    R2
                PUSHF   R2
                PUSHF   R0
                ABSF    R0
; x = 2^(-e-1)
                PUSHF   R0
                POP     R1
                ASH     -24, R1
                NEGI    R1
                SUBI    1, R1
                ASH     24, R1
                PUSH    R1
                POPF    R1
; x = x (2 - v x), four times
                MPYF3   R1, R0, R2
                SUBRF   2.0, R2
                MPYF    R2, R1
                MPYF3   R1, R0, R2
                SUBRF   2.0, R2
                MPYF    R2, R1
                MPYF3   R1, R0, R2
                SUBRF   2.0, R2
                MPYF    R2, R1
                MPYF3   R1, R0, R2
                SUBRF   2.0, R2
                MPYF    R2, R1
; x + x (1 - v x) keeps the low bits
                RND     R1
                MPYF3   R1, R0, R2
                SUBRF   1.0, R2
                MPYF    R1, R2
                ADDF3   R2, R1, R0
; put the sign back
                NEGF    R0, R1
                POPF    R2
                BUD     BK
                LDFN    R1, R0
                POPF    R2
                POP     R2
