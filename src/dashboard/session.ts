import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Queue, Worker } from './answers.js';
import type { Live } from './live.js';
import type { Beat } from './pulse.js';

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

/** What the dashboard's views share. */
export interface Session {
  queues: Live<{ items: Queue[] }>;
  workers: Live<{ items: Worker[]; beats: Beat[] }>;
}

export const SessionContext = createContext<Session>(undefined as never);

export const useSession = (): Session => useContext(SessionContext);
