import { createContext } from 'preact';
import { useContext } from 'preact/hooks';

/** A change that waits to be confirmed. */
export interface Question {
  title: string;
  detail: string;
  verb: string;
  danger?: boolean;
  /** Asks, under this label, for a time as well, which `act` is given. */
  asksTime?: string;
  /** Makes the change and says what came of it. */
  act(time: string): Promise<string>;
}

/** What buttons need to make changes. */
export interface Acting {
  mayAct: boolean;
  /** Runs a task, and shows what it says or why it failed. If it gives a question, that is asked first. */
  perform(task: () => Promise<string | Question | undefined>): Promise<void>;
}

export const ActingContext = createContext<Acting>(undefined as never);

export const useActing = (): Acting => useContext(ActingContext);

/** Whether the caller is limited to a tenant or to queues, and so may not ask about the whole store. */
export const LimitedContext = createContext(false);

export const useLimited = (): boolean => useContext(LimitedContext);
